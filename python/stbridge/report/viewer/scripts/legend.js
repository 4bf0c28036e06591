// The legend: a color bar, and rows that hide groups and name domains.
/* global createElement, downloadCsv, formatCount, getElement */
/* exported downloadDomainNames, renderLegend */

function renderColorBar(layer) {
  getElement("colorbar").hidden = !layer.ticks;
  if (!layer.ticks) return;
  const gradient = createElement("div", { className: "map-gradient" });
  gradient.style.background = `linear-gradient(to right, ${layer.palette.slice(1).join()})`;
  const ticks = layer.ticks.map((tick) => createElement("span", {}, tick));
  getElement("colorbar").replaceChildren(
    gradient,
    createElement("div", { className: "map-ticks" }, ...ticks),
    createElement("small", {}, layer.unit ?? ""),
  );
}

/** Gives each domain the color of the first domain with the same name. */
function mergeDomainColors(layer) {
  const names = layer.colors.map((_, index) => layer.names[index + 1] || layer.labels[index + 1]);
  names.forEach((name, index) => (layer.palette[index + 1] = layer.colors[names.indexOf(name)]));
}

function createLegendRow(layer, code, onChange) {
  const label = layer.labels[code];
  const checkbox = createElement("input", { type: "checkbox", checked: !layer.isHidden[code] });
  checkbox.addEventListener("change", () => {
    layer.isHidden[code] = !checkbox.checked;
    onChange();
  });
  const row = createElement(
    "div",
    { className: "map-row" },
    createElement("label", {}, checkbox, label),
  );
  if (layer.isDomain && code) {
    const input = createElement("input", {
      type: "text",
      className: "map-name",
      placeholder: "Name",
      ariaLabel: `Name of domain ${label}`,
      value: layer.names[code],
    });
    input.addEventListener("input", () => {
      layer.names[code] = input.value.trim();
      layer.hasUnsavedNames = layer.names.some(Boolean);
      getElement("download-names").disabled = !layer.hasUnsavedNames;
      mergeDomainColors(layer);
      onChange();
    });
    row.append(input);
  }
  row.append(createElement("span", { className: "map-count" }, formatCount(layer.sizes[code])));
  return row;
}

/** `groups` is the label layer whose hidden groups apply to `layer`, if there is one. */
function renderLegend(layer, groups, onChange) {
  getElement("title").textContent = layer.name;
  getElement("naming").hidden = !groups?.isDomain;
  getElement("show-all").hidden = !groups;
  renderColorBar(layer);
  const codes = [...(groups?.labels.keys() ?? [])].filter((code) => groups.sizes[code]);
  const setColors = () =>
    rows.forEach((row, index) => {
      row.style.setProperty("--color", layer === groups ? groups.palette[codes[index]] : "#8795a1");
    });
  const rows = codes.map((code) =>
    createLegendRow(groups, code, () => {
      setColors();
      onChange();
    }),
  );
  setColors();
  const heading =
    groups && groups !== layer ? [createElement("small", {}, `Filter by ${groups.name}`)] : [];
  getElement("legend").replaceChildren(...heading, ...rows);
}

function downloadDomainNames(layer) {
  const rows = layer.labels.map((label, code) => [label, layer.names[code]]).slice(1);
  downloadCsv("domain_names.csv", ["domain", "name"], rows);
  layer.hasUnsavedNames = false;
}
