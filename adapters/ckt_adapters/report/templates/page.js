// Sorting and folding of tables, and unfolding for print. Without it, every row simply shows.
"use strict";
const FOLDED_ROWS = 8;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function sort(table, header) {
  const numeric = header.classList.contains("n");
  const was = header.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : numeric;
  const cell = (row) => row.cells[header.cellIndex];
  const value = (row) => Number(cell(row).querySelector("data")?.value ?? -Number.MAX_VALUE);
  const compare = numeric
    ? (a, b) => value(a) - value(b)
    : (a, b) => byName(cell(a).textContent, cell(b).textContent);
  const rows = [...table.tBodies[0].rows];
  table.tBodies[0].append(...rows.sort(descending ? (a, b) => compare(b, a) : compare));
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

function button(action) {
  const made = document.createElement("button");
  made.addEventListener("click", action);
  return made;
}

function fold(table) {
  const show = (folded) => {
    table.classList.toggle("folded", folded);
    toggle.textContent = folded ? "Show more rows" : "Show fewer rows";
    toggle.setAttribute("aria-expanded", !folded);
  };
  const toggle = button(() => {
    const folding = !table.classList.contains("folded");
    const was = toggle.getBoundingClientRect().top;
    show(folding);
    // The rows above the button are gone: bring it back to where the reader is looking.
    if (folding) scrollBy(0, toggle.getBoundingClientRect().top - was);
  });
  toggle.className = "more";
  table.after(toggle);
  show(true);
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const header of table.tHead.rows[0].cells) {
    const label = button(() => sort(table, header));
    label.append(...header.childNodes);
    header.append(label);
  }
  if (table.tBodies[0].rows.length > 1.5 * FOLDED_ROWS) fold(table);
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  const show = (open) => closed.forEach((details) => (details.open = open));
  show(true);
  addEventListener("afterprint", () => show(false), { once: true });
});
