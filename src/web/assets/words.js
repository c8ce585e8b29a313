// Words numbers and times. Times are shown in the browser's time zone.

export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const rate = (perSecond) => brief(perSecond < 10 ? +perSecond.toFixed(1) : Math.round(perSecond));
export const several = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;

// Counts stay exact for as long as they are short.
export const short = (count) => (count < 10_000 ? whole(count) : brief(count));

export function span(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

// An age is coarse, so that the page does not flicker with seconds.
export function ago(time, now) {
  const seconds = (now - new Date(time)) / 1000;
  if (seconds < 60) return "just now";
  return `${seconds < 3600 ? `${Math.floor(seconds / 60)}m` : span(seconds)} ago`;
}

const format = (options) => new Intl.DateTimeFormat("en-GB", options).format;
const [minutes, seconds] = [format({ timeStyle: "short" }), format({ timeStyle: "medium" })];
const day = format({ dateStyle: "medium" });

export const minute = (time) => minutes(new Date(time));

// A time of another day than today has its date.
export function moment(time, now) {
  const date = new Date(time);
  return day(date) === day(now) ? seconds(date) : `${day(date)}, ${minutes(date)}`;
}

export const sentence = (text) => `${text[0]?.toUpperCase() ?? ""}${text.slice(1)}${/[.?!]$/.test(text.trim()) ? "" : "."}`;
