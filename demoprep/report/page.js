for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

    const collator = new Intl.Collator(undefined, { numeric: true });
    const compare = (a, b) =>
      "n" in a.dataset ? a.dataset.n - b.dataset.n : collator.compare(a.textContent, b.textContent);
    const cells = Array.from(body.rows, (row) => row.cells[heading.cellIndex]);
    cells.sort((a, b) => sign * compare(a, b));
    body.replaceChildren();
    for (const cell of cells) body.append(cell.parentElement);
  });
}
