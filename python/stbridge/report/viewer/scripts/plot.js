// The BokehJS plot: zoom, pan, lasso, the tissue image and the points.
/* global Bokeh, getElement, rasterizePoints */
/* exported MapPlot */

const MAX_VECTOR_POINTS = 20000; // more points in view are drawn as one image

function createModel(name, attributes) {
  return new (Bokeh.require("base").default_resolver.get(name))(attributes);
}

function createRenderer(glyphName, fieldNames, attributes) {
  const fields = Object.fromEntries(fieldNames.map((field) => [field, { field }]));
  const data = Object.fromEntries(fieldNames.map((field) => [field, []]));
  return createModel("GlyphRenderer", {
    glyph: createModel(glyphName, { ...fields, ...attributes }),
    data_source: createModel("ColumnDataSource", { data }),
  });
}

function clearRenderer({ data_source: source }) {
  source.data = Object.fromEntries(source.columns().map((name) => [name, []]));
}

class MapPlot {
  /** `onLasso` receives the x and y of a polygon. `onViewChange` follows each zoom or pan. */
  constructor({ onLasso, onViewChange }) {
    this.frame = getElement("frame");
    this.xRange = createModel("Range1d", { start: 0, end: 1 });
    this.yRange = createModel("Range1d", { start: 0, end: 1 });
    this.image = createRenderer("ImageURL", ["url", "x", "y", "w", "h"], { anchor: "top_left" });
    this.raster = createRenderer("ImageRGBA", ["image", "x", "y", "dw", "dh"]);
    this.circles = createRenderer("Circle", ["x", "y", "radius", "fill_color"], {
      line_color: null,
    });
    this.examples = createRenderer("Scatter", ["x", "y", "fill_color"], {
      size: 7,
      line_color: "black",
    });
    this.panTool = createModel("PanTool");
    this.lassoTool = createModel("LassoSelectTool", { renderers: [], continuous: false });
    const zoomTool = createModel("WheelZoomTool", { maintain_focus: false });
    this.model = createModel("Plot", {
      x_range: this.xRange,
      y_range: this.yRange,
      renderers: [this.image, this.raster, this.circles, this.examples],
      toolbar: createModel("Toolbar", {
        tools: [this.panTool, this.lassoTool, zoomTool],
        active_drag: this.panTool,
        active_scroll: zoomTool,
      }),
      toolbar_location: null,
      title: null,
      min_border: 0,
      outline_line_color: null,
      lod_threshold: null,
      sizing_mode: "stretch_both",
    });
    this.model.on_event("selectiongeometry", ({ geometry, final }) => {
      if (final) onLasso(geometry.x, geometry.y);
    });
    for (const range of [this.xRange, this.yRange]) range.change.connect(onViewChange);
  }

  async mount() {
    const bokehDocument = new (Bokeh.require("document").Document)({ roots: [this.model] });
    const views = await Bokeh.embed.add_document_standalone(bokehDocument, getElement("plot"));
    this.view = views.get_one(this.model);
    new ResizeObserver(() => this.keepAspectRatio()).observe(this.frame);
    addEventListener("beforeprint", () => this.copyForPrinting());
  }

  get bounds() {
    const { xRange, yRange } = this;
    return { left: xRange.start, right: xRange.end, bottom: yRange.start, top: yRange.end };
  }

  get unitsPerPixel() {
    return (this.xRange.end - this.xRange.start) / this.frame.clientWidth;
  }

  setView(x, y, unitsPerPixel) {
    const halfWidth = (unitsPerPixel * this.frame.clientWidth) / 2;
    const halfHeight = (unitsPerPixel * this.frame.clientHeight) / 2;
    this.xRange.setv({ start: x - halfWidth, end: x + halfWidth });
    this.yRange.setv({ start: y - halfHeight, end: y + halfHeight });
  }

  zoom(factor) {
    const { left, right, bottom, top } = this.bounds;
    this.setView((left + right) / 2, (bottom + top) / 2, this.unitsPerPixel / factor);
  }

  fit([width, height]) {
    const { clientWidth, clientHeight } = this.frame;
    this.setView(width / 2, -height / 2, Math.max(width / clientWidth, height / clientHeight));
  }

  keepAspectRatio() {
    if (this.frame.clientWidth && !matchMedia("print").matches) this.zoom(1);
  }

  setLassoActive(isActive) {
    (isActive ? this.lassoTool : this.panTool).active = true;
  }

  setImage(image) {
    if (!image) return clearRenderer(this.image);
    const { url, left, top, width, height } = image;
    this.image.data_source.data = { url: [url], x: [left], y: [-top], w: [width], h: [height] };
  }

  /** Draws the `indices` of `section` in the colors of `layer`. */
  drawPoints(section, indices, layer, { radius, opacity }) {
    const { left, right, bottom, top } = this.bounds;
    const { x, y, points } = section;
    const selectInView = (margin) =>
      indices.filter(
        (index) =>
          x[index] > left - margin &&
          x[index] < right + margin &&
          y[index] > bottom - margin &&
          y[index] < top + margin,
      );
    const shown = indices.length > MAX_VECTOR_POINTS ? selectInView(radius) : indices;
    const getColorIndex = (index) => layer.getColorIndex(points[index]);
    radius = Math.max(radius, this.unitsPerPixel);
    this.circles.glyph.fill_alpha = this.raster.glyph.global_alpha = opacity;
    if (shown.length <= MAX_VECTOR_POINTS) {
      clearRenderer(this.raster);
      this.circles.data_source.data = {
        x: Float64Array.from(shown, (index) => x[index]),
        y: Float64Array.from(shown, (index) => y[index]),
        radius: new Float64Array(shown.length).fill(radius),
        fill_color: Array.from(shown, (index) => layer.palette[getColorIndex(index)]),
      };
      return;
    }
    const scale = Math.min(devicePixelRatio, 2);
    const shape = [this.frame.clientHeight, this.frame.clientWidth].map((n) =>
      Math.ceil(n * scale),
    );
    const pixels = rasterizePoints({
      section,
      indices: shown,
      getColorIndex,
      palette: layer.palette,
      radius,
      bounds: this.bounds,
      shape,
    });
    clearRenderer(this.circles);
    this.raster.data_source.data = {
      image: [Bokeh.require("core/util/ndarray").ndarray(pixels, { dtype: "uint32", shape })],
      x: [left],
      y: [bottom],
      dw: [right - left],
      dh: [top - bottom],
    };
  }

  drawExamples(x, y, colors) {
    this.examples.data_source.data = { x, y, fill_color: colors };
  }

  /** BokehJS resizes asynchronously, so the printed page scales a copy of the current view. */
  copyForPrinting() {
    const source = this.view.export().canvas;
    const { width, height } = source;
    Object.assign(getElement("print"), { width, height }).getContext("2d").drawImage(source, 0, 0);
  }
}
