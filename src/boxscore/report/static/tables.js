// Sort a table by a click on a column's title, and filter it by its first column.

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function sortRows(table) {
  const title = table.querySelector("th[aria-sort]");
  if (!title) return;
  const direction = title.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const isNumeric = title.matches(".number, .bar");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[title.cellIndex].textContent;
    return { row, key: isNumeric ? parseFloat(text.replace("\u2212", "-").replace("< 0.001", "0").replaceAll(",", "")) : text };
  });
  // Undefined figures come last in both directions.
  const byNumber = (a, b) => isNaN(a.key) - isNaN(b.key) || direction * (a.key - b.key) || 0;
  keyed.sort(isNumeric ? byNumber : (a, b) => direction * byName(a.key, b.key));
  table.tBodies[0].append(...keyed.map(({ row }) => row));
}

for (const holder of document.querySelectorAll(".table")) {
  const table = holder.querySelector("table");
  for (const title of table.querySelectorAll(".titles th")) {
    title.addEventListener("click", () => {
      const order = title.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending";
      table.querySelector("th[aria-sort]")?.removeAttribute("aria-sort");
      title.setAttribute("aria-sort", order);
      sortRows(table);
    });
  }
  holder.querySelector("input")?.addEventListener("input", (event) => {
    const wanted = event.target.value.trim().toLowerCase();
    for (const row of table.tBodies[0].rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  });
}
