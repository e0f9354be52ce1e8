// Draws by touching only what changed, so that a selection or the focus survives a poll.

const $ = (selector, root = document) => root.querySelector(selector);
const clone = id => $(id).content.firstElementChild.cloneNode(true);

// A user's text must not reorder the page's around it.
function setText(element, text) {
  const shown = String(text ?? '').replace(/\p{Bidi_Control}/gu, spellOut);
  if (element.textContent !== shown) element.textContent = shown;
}

function setBadge(element, text, tone = '') {
  setText(element, text);
  element.dataset.tone = tone;
}

function setChildren(parent, items, tag, draw) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, i) => draw(parent.children[i] ?? parent.appendChild(document.createElement(tag)), item));
}

function setRows(table, rows) {
  setChildren($('tbody', table), rows, 'tr', (row, {cells, tone = ''}) => {
    row.dataset.tone = tone;
    setChildren(row, cells, 'td', setText);
  });
}

// Makes elements the children of parent, and moves none that is in its place.
function arrange(parent, elements) {
  const wanted = new Set(elements);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  elements.forEach((element, i) => {
    if (parent.children[i] !== element) parent.insertBefore(element, parent.children[i] ?? null);
  });
}
