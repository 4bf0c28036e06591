// The map's state, and the controls that change it.
/* global ExampleEditor, MapPlot, connectGeneSearch, createElement, decodeStrings, downloadDomainNames,
   findNearestIndex, formatCount, getElement, loadGeneLayer, loadLayer, loadSection, renderLegend, showMessage */
/* exported startViewer */

const REDRAW_DELAY_MS = 80;
const HOVER_RADIUS_PIXELS = 6;
const MAX_SCALE_BAR_FRACTION = 0.2;

class Viewer {
  /** The label layer that was shown last. Its hidden groups stay hidden under values. */
  groups = null;
  pendingTask = Promise.resolve();

  constructor(data) {
    this.data = data;
    this.examples = new ExampleEditor(data, () => this.drawExamples());
    this.plot = new MapPlot({
      onLasso: (xs, ys) => this.examples.addPolygon(this.section, this.visibleIndices, xs, ys),
      onViewChange: () => this.handleViewChange(),
    });
  }

  async start() {
    const { data } = this;
    this.layers = await Promise.all(data.layers.map((layer) => loadLayer(layer, data.colormaps)));
    if (data.sections.some((section) => section.image)) getElement("size").value = 0.8;
    await this.plot.mount();
    this.connectControls();
    this.setLayer(this.layers[0]);
    await this.setSection(0);
    this.ids = await decodeStrings(data.ids);
  }

  /** Runs `task` after earlier ones, so that a slow one cannot replace a later result. */
  enqueue(task) {
    const { dataset } = document.getElementById("map");
    dataset.state = "loading";
    const pendingTask = this.pendingTask.then(task).then(
      () => pendingTask === this.pendingTask && (dataset.state = "ready"),
      (error) => {
        showMessage(`The map cannot be drawn: ${error.message}`);
        reportError(error);
      },
    );
    this.pendingTask = pendingTask;
  }

  connectControls() {
    const { data, plot } = this;
    const listen = (name, type, listener) => getElement(name).addEventListener(type, listener);
    const options = data.layers.map((layer, index) => new Option(layer.name, index));
    for (const [label, members] of Map.groupBy(options, (_, index) => data.layers[index].group)) {
      getElement("layer").append(createElement("optgroup", { label }, ...members));
    }
    getElement("layer").append(createElement("option", { value: "gene", hidden: true }, "Gene"));
    getElement("section").append(
      ...data.sections.map(({ name }, index) => new Option(name, index)),
    );
    getElement("section").parentElement.hidden = data.sections.length === 1;
    listen("layer", "change", ({ target: { value } }) =>
      this.enqueue(() => this.setLayer(this.layers[value])),
    );
    listen("section", "change", ({ target: { value } }) =>
      this.enqueue(() => this.setSection(value)),
    );
    connectGeneSearch(data, (gene) =>
      this.enqueue(async () => this.setLayer(await loadGeneLayer(gene, data))),
    );
    listen("opacity", "input", () => this.drawPoints());
    listen("size", "input", () => this.drawPoints());
    listen("zoom-in", "click", () => plot.zoom(2));
    listen("zoom-out", "click", () => plot.zoom(0.5));
    listen("reset", "click", () => plot.fit(this.section.size));
    listen("lasso", "click", () => this.toggleLasso());
    listen("show-all", "click", () => {
      const { isHidden } = this.groups;
      isHidden.fill(!isHidden.includes(true));
      this.setLayer(this.layer);
    });
    listen("download-names", "click", () => downloadDomainNames(this.groups));
    listen("plot", "pointermove", (event) => this.showTooltip(event));
    listen("plot", "pointerleave", () => (getElement("tooltip").hidden = true));
    addEventListener("beforeunload", (event) => {
      const hasUnsavedNames = this.layers.some((layer) => layer.hasUnsavedNames);
      if (hasUnsavedNames || this.examples.hasUnsavedExamples) event.preventDefault();
    });
  }

  toggleLasso() {
    const isActive = getElement("lasso").ariaPressed !== "true";
    getElement("lasso").ariaPressed = String(isActive);
    getElement("examples").hidden = !isActive && !this.examples.selections.length;
    this.plot.setLassoActive(isActive);
    if (isActive) getElement("example-label").focus();
  }

  setLayer(layer) {
    this.layer = layer;
    if (layer.labels) this.groups = layer;
    getElement("layer").value = layer.isGene ? "gene" : this.layers.indexOf(layer);
    if (!layer.isGene) getElement("gene").value = "";
    showMessage("");
    renderLegend(layer, this.groups, () => this.drawPoints());
    if (this.section) this.drawPoints();
  }

  async setSection(index) {
    this.section = await loadSection(this.data.sections[index]);
    this.plot.setImage(this.section.image);
    this.plot.fit(this.section.size);
    this.updateScaleBar();
    this.drawPoints();
    this.drawExamples();
    getElement("summary").textContent = this.formatCaption();
  }

  formatCaption() {
    const { name, points, spotCount, outsideCount } = this.section;
    const total = `${formatCount(spotCount)} ${this.data.noun}s`;
    const isSample = points.length < spotCount;
    return [
      name && `${name}:`,
      isSample
        ? `A random sample of ${formatCount(points.length)} of ${total} is drawn.`
        : `${total}.`,
      outsideCount && `${formatCount(outsideCount)} more are far outside this view.`,
      this.data.sections.length > 1 && "The legend counts all sections.",
    ]
      .filter(Boolean)
      .join(" ");
  }

  get radius() {
    return this.section.radius * getElement("size").valueAsNumber;
  }

  drawPoints() {
    const { groups, section, radius } = this;
    clearTimeout(this.redrawTimer);
    getElement("show-all").textContent = groups?.isHidden.includes(true) ? "Show all" : "Hide all";
    this.visibleIndices = section.points
      .map((_, index) => index)
      .filter((index) => !groups?.isHidden[groups.codes[section.points[index]]]);
    const opacity = getElement("opacity").valueAsNumber;
    this.plot.drawPoints(section, this.visibleIndices, this.layer, { radius, opacity });
  }

  drawExamples() {
    const { section } = this;
    const examples = this.examples
      .listExamples()
      .filter((example) => example.section.name === section.name);
    const labels = [...new Set(examples.map(({ label }) => label))];
    const colors = new Map(labels.map((label) => [label, this.examples.getColor(label)]));
    this.plot.drawExamples(
      examples.map(({ index }) => section.x[index]),
      examples.map(({ index }) => section.y[index]),
      examples.map(({ label }) => colors.get(label)),
    );
  }

  handleViewChange() {
    if (!this.section) return;
    getElement("tooltip").hidden = true;
    this.updateScaleBar();
    clearTimeout(this.redrawTimer);
    this.redrawTimer = setTimeout(() => this.drawPoints(), REDRAW_DELAY_MS);
  }

  updateScaleBar() {
    const scaleBar = getElement("scale");
    scaleBar.hidden = !this.section.micronsPerUnit;
    if (scaleBar.hidden) return;
    const { left, right } = this.plot.bounds;
    const viewMicrons = (right - left) * this.section.micronsPerUnit;
    const maxMicrons = viewMicrons * MAX_SCALE_BAR_FRACTION;
    const power = 10 ** Math.floor(Math.log10(maxMicrons));
    const microns = power * ([5, 2].find((factor) => factor * power <= maxMicrons) ?? 1);
    scaleBar.style.width = `${(100 * microns) / viewMicrons}%`;
    scaleBar.textContent =
      microns >= 1000 ? `${microns / 1000} mm` : `${Number(microns.toPrecision(1))} µm`;
  }

  showTooltip(event) {
    const { plot, section } = this;
    const tooltip = getElement("tooltip");
    tooltip.hidden = true;
    if (event.buttons || !this.ids) return;
    const frame = plot.frame.getBoundingClientRect();
    const [left, top] = [event.clientX - frame.left, event.clientY - frame.top];
    const x = plot.bounds.left + left * plot.unitsPerPixel;
    const y = plot.bounds.top - top * plot.unitsPerPixel;
    const maxDistance = Math.max(1.3 * this.radius, HOVER_RADIUS_PIXELS * plot.unitsPerPixel);
    const index = findNearestIndex(section, this.visibleIndices, x, y, maxDistance);
    if (index < 0) return;
    const point = section.points[index];
    const layers = new Set([this.layer, ...this.layers.filter((layer) => layer.labels)]);
    const lines = [...layers].map((layer) => `${layer.name}: ${layer.formatValue(point)}`);
    tooltip.textContent = [this.ids[point], ...lines].join("\n");
    tooltip.hidden = false;
    tooltip.style.left = `${left < frame.width / 2 ? left + 14 : left - 14 - tooltip.offsetWidth}px`;
    tooltip.style.top = `${Math.min(top + 14, frame.height - tooltip.offsetHeight)}px`;
  }
}

function startViewer() {
  addEventListener("DOMContentLoaded", () => {
    const viewer = new Viewer(JSON.parse(getElement("data").textContent));
    viewer.enqueue(() => viewer.start());
  });
}
