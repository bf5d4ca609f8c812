"""What the tests that use a real browser look for."""

# Pairs of text that overlap, and text that leaves the window, with every fold open.
MISPLACED_TEXT = """() => {
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  const boxes = [], found = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.data.trim()) continue;
    range.selectNode(node);
    for (const { left, right, top, bottom } of range.getClientRects())
      if (right > left) boxes.push({ node, left, right, top: top + 3, bottom: bottom - 3 });
  }
  boxes.sort((a, b) => a.top - b.top);
  boxes.forEach((box, at) => {
    if (box.left < 0 || box.right > innerWidth) found.push([box.node.data]);
    for (let other; (other = boxes[++at]) && other.top < box.bottom; )
      if (other.node !== box.node && other.left < box.right - 1 && box.left < other.right - 1)
        found.push([box.node.data, other.node.data]);
  });
  return found;
}"""
