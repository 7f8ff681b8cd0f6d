// Ids and names come from users. Every one reaches the page through append()
// or setAttribute(), as text; the Content-Security-Policy forbids innerHTML.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== false));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show leaves unchanged content alone, so that an id stays selected while it is copied.
export function show(id, ...children) {
  const parent = document.getElementById(id);
  const wanted = parent.cloneNode();
  wanted.append(...children);
  update(parent, wanted);
}

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  const sameShape = node.cloneNode().isEqualNode(wanted.cloneNode());
  if (!sameShape) return node.replaceWith(wanted);
  const children = [...wanted.childNodes];
  while (node.childNodes.length > children.length) node.lastChild.remove();
  children.forEach((child, i) => (node.childNodes[i] ? update(node.childNodes[i], child) : node.append(child)));
}

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
