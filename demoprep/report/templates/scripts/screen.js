// Shows one step of a player: its picture and its words, always together.
//
// A picture takes a moment to decode. Nothing changes on the page until it is ready, and then the
// canvas and every text change in one go. So the browser never paints the words of one step beside
// the frame of another, however fast the user seeks.

class StepScreen {
  #data;
  #root;
  #canvases;
  #wanted = null;
  #shown = null;
  #isDecoding = false;

  constructor(root, data) {
    this.#root = root;
    this.#data = data;
    this.#canvases = root.querySelectorAll("canvas");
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
    const { steps, texts, length, stepsPerSecond } = this.#data;
    const step = steps[position];
    const stepText = step.toLocaleString("en");
    this.#root.querySelector(".step").textContent = stepText;
    this.#root.querySelector(".clock").textContent = clockText(step / stepsPerSecond);
    this.#root.querySelectorAll(".readout .text").forEach((cell, heading) => {
      cell.textContent = texts[heading][position];
    });

    const slider = this.#root.querySelector(".tracks");
    const [actions] = texts;
    slider.style.setProperty("--cursor", (step + 0.5) / length);
    slider.setAttribute("aria-valuenow", step);
    slider.setAttribute("aria-valuetext", `step ${stepText}, ${actions[position]}`);
    for (const canvas of this.#canvases) {
      canvas.setAttribute("aria-label", `The frame before step ${stepText}`);
    }
  }
}

function decodePicture(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
}

// 75.5 seconds are "1:15.50".
function clockText(seconds) {
  const minutes = Math.floor(seconds / 60);
  return `${minutes}:${(seconds % 60).toFixed(2).padStart(5, "0")}`;
}
