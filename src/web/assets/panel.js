// A card that shows the answer to one question, a page at a time. It asks only while it is on screen,
// and always says as of when its answer is.

import { byId, el, empty, fill, message, onClick, whileInSight } from "./dom.js";
import { ask } from "./server.js";
import { minute, moment, sentence, whole } from "./words.js";

// An answer that has been behind the job for this long is marked as old.
const GRACE_MS = 1500;
const TYPING_MS = 200;

export class Panel {
  // `draw` is given the answer, the live status and this panel. `trivial` may give content that needs no question.
  constructor(id, { topic, limit, draw, trivial = () => null, pages = ["Newer", "Older"], text = "" }) {
    Object.assign(this, { card: byId(id), topic, limit, draw, trivial, pages, text, starts: [0] });
    this.isInSight = whileInSight(this.card, () => this.update());
    onClick("page", (step) => this.turn(step), this.card);
    onClick("refresh", () => this.load(true), this.card);
    this.filter = this.card.querySelector("input");
    this.filter?.addEventListener("input", () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.search(this.filter.value.trim()), TYPING_MS);
    });
  }

  get from() {
    return this.starts.at(-1);
  }

  // The text is what is asked about. A text of null asks nothing.
  search(text) {
    if (this.filter && this.filter.value.trim() !== text) this.filter.value = text;
    Object.assign(this, { text, starts: [0], answer: null, failure: null });
    this.load();
    this.show();
  }

  turn(step) {
    const { starts, value } = this.answer;
    this.starts = step === "next" ? [...starts, value.next] : starts.slice(0, -1);
    this.load();
  }

  follow(live, isPaused) {
    Object.assign(this, { live, isPaused });
    this.update();
  }

  update() {
    if (!this.live?.is_watch) return;
    const isWanted = (this.isInSight() || this.live.is_small) && !(this.isPaused && this.answer);
    if (isWanted && !this.request) this.load();
    this.show();
  }

  async load(refresh = null) {
    this.request?.abort();
    this.request = null;
    if (!this.live || this.text === null || this.trivial(this.live)) return void (this.answer = null);
    const [request, { text, from, starts, limit }] = [(this.request = new AbortController()), this];
    const known = this.answer?.from === from && this.answer.limit === limit ? this.answer.at : null;
    const outcome = await ask(this.topic, { text, from, limit, known, refresh }, request.signal).catch((error) => error);
    if (request.signal.aborted) return;
    [this.request, this.failure] = [null, outcome instanceof Error ? outcome : null];
    if (outcome && !this.failure) [this.answer, this.behindSince] = [{ ...outcome, from, starts, limit }, null];
    // The answer of `why` also depends on files, which can change without a commit.
    if (this.answer && !this.failure && !this.isBehind() && this.topic !== "why") this.confirmedAt = this.live.now;
    this.show();
  }

  isBehind() {
    return this.answer.value.commit < this.live.status.commit || this.answer.value.is_current === false;
  }

  show() {
    if (!this.live || this.text === null) return;
    const part = (name) => this.card.querySelector(`.${name}`);
    const trivial = this.trivial(this.live);
    const answer = !trivial && this.answer;
    const failure = this.failure && el("p.callout", message(sentence(this.failure.message)));
    fill(part("body"), trivial || (answer ? this.draw(answer.value, this.live, this) : failure || empty("Reading…")));
    fill(part("as-of"), answer && this.asOf());
    fill(part("pager"), answer && this.pager());
  }

  asOf() {
    const { at, value } = this.answer;
    this.behindSince = this.isBehind() ? (this.behindSince ?? performance.now()) : null;
    const isOld = this.failure || (this.behindSince !== null && performance.now() - this.behindSince > GRACE_MS);
    const when = isOld ? moment(at, this.live.now) : minute(Math.max(at, this.confirmedAt ?? 0));
    return [
      el(isOld ? "span.tag.warn" : "span", `${isOld ? "Old: as" : "as"} of ${when}, commit ${whole(value.commit)}`),
      el("button.link", { "data-refresh": "" }, "Refresh"),
      this.failure && el("span", message(sentence(this.failure.message))),
    ];
  }

  pager() {
    const { starts, value } = this.answer;
    const [isFirst, isLast] = [starts.length === 1, value.next == null];
    if (isFirst && isLast) return null;
    const button = (step, label, isOff) => el("button", { "data-page": step, "aria-disabled": isOff }, label);
    return [button("back", this.pages[0], isFirst), el("span", `Page ${starts.length}`), button("next", this.pages[1], isLast)];
  }
}
