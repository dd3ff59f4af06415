// Shows one step of a player: its pictures, its words and its numbers, always together.
//
// A picture takes a moment to decode. Nothing changes on the page until it is ready, and then the
// canvas and every text change in one go. So the browser never paints the words of one step beside
// the frame of another, however fast the user seeks.

class StepScreen {
  #data;
  #root;
  #canvases;
  #values;
  #wanted = null;
  #shown = null;
  #isDecoding = false;

  constructor(root, data) {
    this.#root = root;
    this.#data = data;
    this.#canvases = root.querySelectorAll("canvas");
    this.#values = new Float32Array(decodeBase64(data.values).buffer);
  }

  // `position` counts the held steps. Of several calls during one decoding, the last is shown next.
  async show(position) {
    this.#wanted = position;
    if (this.#isDecoding) {
      return;
    }
    this.#isDecoding = true;
    try {
      while (this.#shown !== this.#wanted) {
        const next = this.#wanted;
        const decoding = this.#data.pictures.map((jpegs) => decodePicture(jpegs[next]));
        const pictures = await Promise.all(decoding);
        this.#canvases.forEach((canvas, camera) => this.#draw(canvas, pictures[camera]));
        this.#write(next);
        this.#shown = next;
      }
    } finally {
      this.#isDecoding = false;
    }
  }

  #draw(canvas, picture) {
    canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
    picture.close();
  }

  #write(position) {
    const step = this.#data.steps[position];
    this.#writeStep(step);
    this.#writeTexts(position);
    this.#writeValues(position);
    for (const notice of this.#root.querySelectorAll(".gap")) {
      notice.hidden = Number(notice.dataset.edge) !== step;
    }
  }

  #writeStep(step) {
    const { length, stepsPerSecond, hasClock } = this.#data;
    const stepText = step.toLocaleString("en");
    this.#root.querySelector(".step").textContent = stepText;
    if (hasClock) {
      this.#root.querySelector(".clock").textContent = clockText(step / stepsPerSecond);
    }
    for (const track of this.#root.querySelectorAll(".tracks, .lines")) {
      track.style.setProperty("--cursor", (step + 0.5) / length);
    }

    const slider = this.#root.querySelector(".tracks");
    slider.setAttribute("aria-valuenow", step);
    slider.setAttribute("aria-valuetext", `step ${stepText}`);
    for (const canvas of this.#canvases) {
      canvas.setAttribute("aria-label", `The frame of ${canvas.title} before step ${stepText}`);
    }
  }

  #writeTexts(position) {
    this.#root.querySelectorAll(".readout .text").forEach((cell, heading) => {
      const text = this.#data.texts[heading][position];
      writeName(cell, text);
      cell.classList.toggle("blank", !text);
    });
  }

  #writeValues(position) {
    const outputs = this.#root.querySelectorAll(".plot output");
    outputs.forEach((output, line) => {
      output.firstChild.data = numberText(this.#values[position * outputs.length + line]);
    });
  }
}

function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  return bytes.map((_, index) => characters.charCodeAt(index));
}

function decodePicture(base64) {
  return createImageBitmap(new Blob([decodeBase64(base64)], { type: "image/jpeg" }));
}

// At most eight characters: "-0.01234", "-1234567" or "-1.2e-7".
function numberText(value) {
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) {
    return value.toExponential(1);
  }
  if (size >= 1000) {
    return value.toFixed(0);
  }
  return String(Number(size < 0.01 ? value.toFixed(5) : value.toPrecision(4)));
}

// 75.5 seconds are "1:15.50".
function clockText(seconds) {
  const rounded = Number(seconds.toFixed(2));
  const minutes = Math.floor(rounded / 60);
  return `${minutes}:${(rounded % 60).toFixed(2).padStart(5, "0")}`;
}
