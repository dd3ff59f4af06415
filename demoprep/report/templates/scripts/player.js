// Plays, pauses, steps and seeks one episode. A player may hold only some of its episode's steps,
// and a "position" counts those. players.py gives the data:
//
//   length           how many steps the episode has
//   start            the step to show first
//   stepsPerSecond   the real speed
//   steps            the step at each position, rising
//   eventful         the positions that have a reward or another event
//   texts            for each heading of the readout, the text at each position
//   pictures         for each camera, the JPEG at each position, in base64

class Player {
  #root;
  #data;
  #screen;
  #position = 0;
  #animation = null;

  constructor(root) {
    this.#root = root;
    this.#data = JSON.parse(root.querySelector("script").textContent);
    this.#screen = new StepScreen(root, this.#data);
    this.seek(this.#data.start);
  }

  get length() {
    return this.#data.length;
  }

  get isPlaying() {
    return this.#animation !== null;
  }

  get #lastPosition() {
    return this.#data.steps.length - 1;
  }

  // Goes to this step, or to the nearest one that the player holds.
  seek(step) {
    const { steps } = this.#data;
    let nearest = 0;
    steps.forEach((held, position) => {
      if (Math.abs(held - step) < Math.abs(steps[nearest] - step)) {
        nearest = position;
      }
    });
    this.#stopAt(nearest);
  }

  move(positions) {
    this.#stopAt(this.#position + positions);
  }

  nextEvent() {
    const next = this.#data.eventful.find((position) => position > this.#position);
    this.#stopAt(next ?? this.#position);
  }

  previousEvent() {
    const previous = this.#data.eventful.findLast((position) => position < this.#position);
    this.#stopAt(previous ?? this.#position);
  }

  toggle() {
    if (this.isPlaying) {
      this.pause();
    } else {
      this.#play();
    }
  }

  pause() {
    cancelAnimationFrame(this.#animation);
    this.#animation = null;
    this.#root.querySelector(".play").textContent = "Play";
  }

  // The clock sets the pace, so a slow device skips steps and keeps the speed.
  #play() {
    if (this.#position === this.#lastPosition) {
      this.#show(0);
    }
    const speed = this.#root.querySelector("select");
    let progress = this.#position;
    let before = null;
    const advance = (now) => {
      // A hidden tab gets no animation frames, and should go on from where it was.
      const longestGapSeconds = 1;
      const seconds = Math.min((now - (before ?? now)) / 1000, longestGapSeconds);
      before = now;
      progress += seconds * this.#data.stepsPerSecond * Number(speed.value);
      this.#show(Math.floor(progress));
      if (this.#position === this.#lastPosition) {
        this.pause();
      } else {
        this.#animation = requestAnimationFrame(advance);
      }
    };
    this.#animation = requestAnimationFrame(advance);
    this.#root.querySelector(".play").textContent = "Pause";
  }

  #stopAt(position) {
    this.pause();
    this.#show(position);
  }

  #show(position) {
    this.#position = Math.max(0, Math.min(position, this.#lastPosition));
    this.#screen.show(this.#position);
  }
}
