// Each long table gets a search box, and a button that opens it in full.
for (const box of document.querySelectorAll(".scroll")) {
  const body = box.querySelector("tbody");
  const label = box.getAttribute("aria-label");
  const tools = Object.assign(document.createElement("div"), { className: "tools" });
  const search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search" });
  const button = Object.assign(document.createElement("button"), { type: "button" });
  search.setAttribute("aria-label", `Search: ${label}`);
  tools.append(search, button);
  box.before(tools);

  const update = () => {
    const wanted = search.value.trim().toLowerCase();
    for (const row of body.rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    tools.hidden = body.rows.length <= 14 && !wanted;
    button.textContent = box.classList.contains("full") ? "Show fewer" : `Show all ${body.rows.length}`;
  };
  search.addEventListener("input", update);
  button.addEventListener("click", () => {
    box.classList.toggle("full");
    update();
  });
  new MutationObserver(update).observe(body, { childList: true });
  update();
}

for (const link of document.querySelectorAll('a[href^="#term-"]')) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((own) => (own.open = true)));
