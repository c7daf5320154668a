const { names, stops, start } = JSON.parse(document.getElementById("stops").textContent);
const slider = document.getElementById("slider");
const reset = document.getElementById("reset");
const body = document.querySelector("#coefficients tbody");
const cursors = [...document.querySelectorAll("#explorer .area")].map((area) => {
  const line = area.appendChild(document.createElementNS(area.namespaceURI, "line"));
  line.setAttribute("class", "cursor");
  line.setAttribute("y2", "100%");
  return line;
});

function show(position) {
  const { facts, rows, place } = stops[position];
  for (const [id, text] of Object.entries(facts)) document.getElementById(id)?.replaceChildren(text);
  body.replaceChildren();
  for (const [term, size, ...cells] of rows) {
    const row = body.insertRow();
    row.className = size < 0 ? "down" : "up";
    row.style.setProperty("--size", `${Math.abs(size)}%`);
    for (const text of [names[term], ...cells]) row.insertCell().textContent = text;
  }
  for (const line of cursors) for (const end of ["x1", "x2"]) line.setAttribute(end, `${place}%`);
  slider.value = position;
  slider.setAttribute("aria-valuetext", facts.lam);
  reset.disabled = position === start;
}

for (const event of ["input", "change"]) slider.addEventListener(event, () => show(slider.valueAsNumber));
reset.addEventListener("click", () => show(start));
show(start);

const copy = document.getElementById("copy");
copy.hidden = false;
copy.addEventListener("click", () => {
  const command = document.getElementById("command");
  getSelection().selectAllChildren(command); // It stays selected if the browser refuses the clipboard.
  navigator.clipboard?.writeText(command.textContent).catch(() => {});
});
