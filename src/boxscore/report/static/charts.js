// Draw each chart at the width of its place, and again when that changes.

const specifications = JSON.parse(document.getElementById("charts").textContent);
const views = {};

async function drawChart(name, place) {
  const specification = structuredClone(specifications[name]);
  // A heat map has a natural size. Other charts fill their place.
  const isGrid = specification.layer[0].mark.type === "rect";
  const width = Math.min(place.clientWidth, isGrid ? specification.width + 150 : Infinity);
  for (const layer of specification.layer) {
    const legend = layer.encoding?.color?.legend;
    if (legend) legend.columns = Math.max(1, Math.floor((legend.columns * (width - 50)) / specification.width));
  }
  const fitted = { ...specification, width, autosize: { type: "fit-x", contains: "padding" }, padding: 2 };
  const config = { font: getComputedStyle(place).fontFamily, view: { discreteWidth: width } };
  const options = { renderer: "svg", actions: false, config };
  views[name]?.finalize();
  views[name] = (await vegaEmbed(place.firstElementChild, fitted, options)).view;
}

const drawing = {};

// One drawing at a time for each chart, so that a slow one cannot land on top of a later one.
function redraw(name) {
  const place = document.querySelector(`[data-chart="${name}"]`);
  drawing[name] = Promise.resolve(drawing[name])
    .then(() => drawChart(name, place))
    .catch(console.error)
    .then(() => place.setAttribute("aria-busy", "false"));
}

for (const place of document.querySelectorAll("[data-chart]")) {
  place.append(document.createElement("div"));
  let drawnWidth = 0;
  new ResizeObserver(() => {
    if (place.clientWidth === drawnWidth) return;
    drawnWidth = place.clientWidth;
    redraw(place.dataset.chart);
  }).observe(place);
}
