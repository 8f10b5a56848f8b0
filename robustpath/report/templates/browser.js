// The browser of failures. Users' text only ever goes into textContent.
"use strict";
const browser = document.getElementById("browser");
const part = (name) => document.getElementById(`browser-${name}`);

function start() {
  const data = JSON.parse(part("data").textContent);
  const failures = data.rows.map(([condition, id, group, label, answer, confidence, flip, pictures]) => {
    const [classifier, defence, change] = data.conditions[condition];
    return { classifier, defence, change, id, group, label, answer, confidence, flip, pictures };
  });
  const filters = [...browser.querySelectorAll("select[data-filter]")];
  const orders = {
    listed: () => 0,
    confidence: (first, second) => second.confidence - first.confidence,
    flip: (first, second) => (first.flip?.[0] ?? Number.MAX_VALUE) - (second.flip?.[0] ?? Number.MAX_VALUE),
  };
  const values = new Map();
  let shown = [];

  for (const filter of filters) {
    const names = [...new Set(failures.map((failure) => failure[filter.dataset.filter]))];
    values.set(filter, names.sort((first, second) => first.localeCompare(second, "en", { numeric: true })));
    filter.append(...names.map((name) => new Option(name)));
    filter.parentElement.hidden = names.length < 2;
  }
  if (failures.every((failure) => failure.flip === null)) part("order").querySelector("[value=flip]").remove();
  part("pictured").checked = data.pictures.length > 0;
  part("pictured").parentElement.hidden = !data.pictures.length;

  function list() {
    const chosen = filters.filter((filter) => filter.selectedIndex > 0);
    const fits = (failure) =>
      chosen.every((filter) => failure[filter.dataset.filter] === values.get(filter)[filter.selectedIndex - 1]);
    const fitting = failures.filter(fits);
    shown = fitting.filter((failure) => failure.pictures || !part("pictured").checked);
    shown.sort(orders[part("order").value]);
    part("list").replaceChildren(
      ...shown.map((each) => new Option(`${each.label} → ${each.answer} · ${each.change} · ${each.id}`)),
    );
    const hidden = fitting.length - shown.length;
    part("count").textContent = `${shown.length} shown` + (hidden ? `, and ${hidden} more without a picture` : "");
    part("list").selectedIndex = 0;
    show();
  }

  function show() {
    const failure = shown[part("list").selectedIndex];
    part("facts").replaceChildren(...(failure ? factsOf(failure) : []));
    part("pictures").replaceChildren(...(failure?.pictures ? figuresOf(failure) : []));
  }

  function factsOf(failure) {
    const facts = {
      File: failure.id,
      "Patient or slide": failure.group,
      Label: failure.label,
      Answer: `${failure.answer}, with probability ${(100 * failure.confidence).toFixed(1)}%`,
      Change: failure.change,
      Classifier: failure.classifier + (failure.defence === "none" ? "" : ` + ${failure.defence}`),
      "Smallest flip": failure.flip?.[1],
    };
    return Object.entries(facts)
      .filter(([, text]) => text)
      .flatMap(([name, text]) => [element("dt", name), element("dd", text)]);
  }

  function figuresOf(failure) {
    const titles = ["Clean", "Changed", `After ${failure.defence}`];
    const images = failure.pictures.map((number, place) => {
      if (number === null) return null;
      return Object.assign(new Image(), { src: `data:image/png;base64,${data.pictures[number]}`, alt: titles[place] });
    });
    const figures = images.flatMap((image) => (image ? [figure(image, image.alt)] : []));
    const other = images[1] ?? images[2];
    if (other) figures.push(difference(images[0], other));
    return figures;
  }

  browser.addEventListener("change", (event) => (event.target === part("list") ? show() : list()));
  list();
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function figure(picture, caption) {
  const made = document.createElement("figure");
  made.append(picture, element("figcaption", caption));
  return made;
}

function difference(clean, other) {
  const canvas = document.createElement("canvas");
  const made = figure(canvas, "Difference");
  Promise.all([clean.decode(), other.decode()]).then(() => {
    [canvas.width, canvas.height] = [clean.naturalWidth, clean.naturalHeight];
    const context = canvas.getContext("2d", { willReadFrequently: true });
    const [before, after] = [clean, other].map((image) => {
      context.drawImage(image, 0, 0);
      return context.getImageData(0, 0, canvas.width, canvas.height);
    });
    const change = Int16Array.from(after.data, (value, at) => value - before.data[at]);
    const gain = Math.max(1, Math.floor(127 / change.reduce((most, each) => Math.max(most, Math.abs(each)), 1)));
    change.forEach((each, at) => (after.data[at] = at % 4 === 3 ? 255 : 128 + gain * each));
    context.putImageData(after, 0, 0);
    made.lastChild.textContent = `${other.alt} minus clean, magnified ×${gain}`;
  });
  return made;
}

// Its data is read only once somebody looks, so that the page opens quickly.
browser.closest("details").addEventListener("toggle", start, { once: true });
