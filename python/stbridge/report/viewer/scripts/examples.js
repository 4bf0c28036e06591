// The example spots that the user labels with the lasso.
/* global createElement, decodeStrings, downloadCsv, formatCount, getElement, isInsidePolygon, showMessage */
/* exported ExampleEditor */

const EXAMPLE_COLORS = [
  "#ffffff",
  "#ff2d95",
  "#00e5ff",
  "#ffee00",
  "#39ff14",
  "#000000",
  "#ff7b00",
  "#b266ff",
];
// io/label_files.py reads these as missing values.
const MISSING_LABELS = ["NA", "NaN", "nan", "N/A", "#N/A", "<NA>"];

class ExampleEditor {
  selections = [];
  hasUnsavedExamples = false;

  constructor(data, onChange) {
    this.data = data;
    this.onChange = onChange;
    getElement("undo").addEventListener("click", () => {
      this.selections.pop();
      this.update();
    });
    getElement("download-examples").addEventListener("click", () => this.download());
  }

  /** Labels those of `indices` in `section` that are inside the polygon (`xs`, `ys`). */
  addPolygon(section, indices, xs, ys) {
    const label = getElement("example-label").value.trim();
    if (!label || MISSING_LABELS.includes(label)) {
      getElement("example-label").focus();
      return showMessage(
        label ? `“${label}” means a missing label: type another.` : "Type a label, then draw.",
      );
    }
    const inside = indices.filter((index) =>
      isInsidePolygon(section.x[index], section.y[index], xs, ys),
    );
    showMessage(inside.length ? "" : `The lasso contains no ${this.data.noun}s.`);
    if (!inside.length) return;
    this.selections.push({ section, indices: inside, label });
    this.update();
  }

  /** One example per point. A later selection replaces the label of an earlier one. */
  listExamples() {
    const examples = new Map();
    for (const { section, indices, label } of this.selections) {
      for (const index of indices) examples.set(section.points[index], { section, index, label });
    }
    return [...examples.values()];
  }

  getColor(label) {
    const labels = [...new Set(this.selections.map((selection) => selection.label))];
    return EXAMPLE_COLORS[labels.indexOf(label) % EXAMPLE_COLORS.length];
  }

  update() {
    const groups = Map.groupBy(this.listExamples(), (example) => example.label);
    const rows = [...groups].map(([label, examples]) => {
      const swatch = createElement("span", { className: "map-swatch" });
      swatch.style.cssText = `--color: black; background: ${this.getColor(label)}`;
      const count = createElement("span", { className: "map-count" }, formatCount(examples.length));
      return createElement("div", { className: "map-row" }, swatch, label, count);
    });
    getElement("example-list").replaceChildren(...rows);
    this.hasUnsavedExamples = rows.length > 0;
    getElement("undo").disabled = getElement("download-examples").disabled = !rows.length;
    this.onChange();
  }

  async download() {
    const ids = await decodeStrings(this.data.ids);
    const header = ["spot", "label", ...(this.data.sections.length > 1 ? ["sample"] : [])];
    const rows = this.listExamples().map(({ section, index, label }) =>
      [ids[section.points[index]], label, section.name].slice(0, header.length),
    );
    downloadCsv("examples.csv", header, rows);
    this.hasUnsavedExamples = false;
  }
}
