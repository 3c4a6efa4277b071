// A reload keeps the reader's place; the tables that were open travel in the history entry.
const tables = [...document.querySelectorAll("details")];
const title = (table) => table.querySelector("summary").textContent;
for (const table of tables) table.open = (history.state ?? []).includes(title(table));
setTimeout(() => {
  history.replaceState(tables.filter((table) => table.open).map(title), "");
  location.reload();
}, 1000 * document.currentScript.dataset.seconds);
