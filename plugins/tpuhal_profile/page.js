"use strict";
const charts = document.getElementById("charts");
const caption = document.getElementById("chosen");
const hint = caption.textContent;
let chosen;

function choose(layer) {
  chosen = layer === chosen ? undefined : layer;
  charts.classList.toggle("choosing", chosen !== undefined);
  for (const element of document.querySelectorAll("[data-layer]")) {
    element.classList.toggle("chosen", element.dataset.layer === chosen);
  }
  caption.textContent = document.querySelector("tr.chosen td")?.textContent ?? hint;
}

function sort(heading) {
  const table = heading.closest("table");
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    return sign * ("n" in a.dataset ? a.dataset.n - b.dataset.n : a.textContent.localeCompare(b.textContent));
  });
  for (const row of rows) table.tBodies[0].append(row);
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sort(target.closest("th"));
  else if (target.closest("[data-layer], svg")) choose(target.closest("[data-layer]")?.dataset.layer);
});

document.getElementById("zoom").addEventListener("input", ({ target }) => {
  const view = charts.parentElement;
  const centre = (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth;
  charts.style.setProperty("--zoom", 2 ** target.value);
  view.scrollLeft = centre * view.scrollWidth - view.clientWidth / 2;
});
