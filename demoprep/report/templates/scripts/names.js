// Lets a name that is longer than a line break at its joints, as in "action.|delta_|joints".

const AFTER_JOINT = /(?<=[-_\/+>*=]|[.:](?=\D))(?=.)/;

function breakable(word) {
  const parts = word.split(AFTER_JOINT);
  if (parts.length === 1) {
    return word;
  }
  // page.css keeps this on one line if it fits on one.
  const span = document.createElement("span");
  span.className = "word";
  span.append(...parts.flatMap((part) => [part, document.createElement("wbr")]));
  return span;
}

function writeName(element, text) {
  element.replaceChildren(...text.split(/(\s+)/).map(breakable));
}

for (const element of document.querySelectorAll(".name")) {
  writeName(element, element.textContent);
}
