// A reload keeps the reader's place by itself, but would close the tables that are open.
for (const [place, table] of document.querySelectorAll("details").entries()) {
  const key = `${location.pathname} ${place} ${table.querySelector("summary").textContent}`;
  try {
    table.open = sessionStorage.getItem(key) === "true";
    table.addEventListener("toggle", () => sessionStorage.setItem(key, table.open));
  } catch {
    break; // this browser keeps no storage for local files
  }
}
setTimeout(() => location.reload(), 1000 * document.currentScript.dataset.seconds);
