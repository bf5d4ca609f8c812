"""From bytes to cells: files, archives, frames and records, as tables of text."""
