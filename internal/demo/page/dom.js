// Builders for elements. Children that are strings become text, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const number = (n) => n.toLocaleString("en", n < 1e6 ? {} : { notation: "compact", maximumSignificantDigits: 3 });

export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
