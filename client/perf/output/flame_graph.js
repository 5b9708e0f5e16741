// Zoom and search. Names are only ever read and written as text.
"use strict";
(() => {
  const SLACK = 2e-5; // positions are rounded percentages
  const NARROWEST_PIXELS = 0.8;
  const byId = (id) => document.getElementById(id);
  const [details, matched, search] = ["details", "matched", "search"].map(byId);
  const hint = details.textContent;

  // In the order of a walk: each after its caller.
  const frames = new Map();
  for (const element of byId("frames").children) {
    const [start, width, y] = ["x", "width", "y"].map((key) => parseFloat(element.getAttribute(key)));
    const lines = element.querySelector("title").textContent.split("\n");
    const name = lines[0].slice(0, lines[0].lastIndexOf(" ("));
    const [title, label] = [lines.join(" "), element.dataset.label ?? name];
    frames.set(element, { element, start, width, y, title, name, label, text: element.querySelector("text") });
  }
  const [root] = frames.values();

  const holds = (outer, inner) =>
    outer.y <= inner.y &&
    inner.start >= outer.start - SLACK &&
    inner.start + inner.width <= outer.start + outer.width + SLACK;

  let focus = root;
  function zoom(target) {
    focus = target;
    const pixels = document.documentElement.clientWidth;
    for (const frame of frames.values()) {
      const above = frame.y < focus.y && holds(frame, focus);
      const share = above ? 1 : frame.width / focus.width;
      const shown = (above || holds(focus, frame)) && share * pixels >= NARROWEST_PIXELS;
      frame.element.classList.toggle("above", above);
      frame.element.classList.toggle("outside", !shown);
      if (!shown) continue;
      frame.element.setAttribute("x", `${above ? 0 : (100 * (frame.start - focus.start)) / focus.width}%`);
      frame.element.setAttribute("width", `${100 * share}%`);
      frame.text.textContent = share * pixels >= 22 ? frame.label : "";
    }
  }

  function matcher(query) {
    const pattern = /^\/(.+)\/$/.exec(query);
    if (!pattern) return (name) => query !== "" && name.toLowerCase().includes(query.toLowerCase());
    try {
      const expression = new RegExp(pattern[1]);
      return (name) => expression.test(name);
    } catch {
      return () => false;
    }
  }

  function highlight() {
    const matches = matcher(search.value);
    let covered = 0;
    let outermost = null;
    for (const frame of frames.values()) {
      const isMatch = frame !== root && matches(frame.name);
      frame.element.classList.toggle("match", isMatch);
      if (isMatch && !(outermost && holds(outermost, frame))) {
        outermost = frame;
        covered += frame.width;
      }
    }
    matched.textContent = search.value ? `${covered.toFixed(1)}% matched` : "";
  }

  const frameOf = (event) => frames.get(event.target.parentNode);
  document.addEventListener("click", (event) => frameOf(event) && zoom(frameOf(event)));
  document.addEventListener("mouseover", (event) => {
    details.textContent = frameOf(event)?.title ?? hint;
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search.value = "";
      highlight();
      zoom(root);
    } else if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      search.focus();
    }
  });
  search.addEventListener("input", highlight);
  window.addEventListener("resize", () => zoom(focus));
  zoom(root);
})();
