// Times in an episode: of its curve's points, of its frames, and where two episodes part.

const PARTED = 0.1; // the difference in progress at which two curves count as apart

/** When each point of a curve is: in seconds, or with no video, by its number. */
export const timesOf = (curve) => curve.seconds ?? curve.path.map((_, point) => point);

/** The moments that can be shown. With a video they are its frames', so the two always agree. */
export const momentsOf = ({ film, curve }) => film?.seconds ?? (curve ? timesOf(curve) : []);

/** The moments of several episodes on one clock. */
export const sharedMoments = (episodes) =>
  [...new Set(episodes.flatMap(momentsOf))].sort((a, b) => a - b);

export const isTimed = ({ film, curve }) => Boolean(film || curve?.seconds);
export const timeInWords = (episode, time) =>
  isTimed(episode) ? `${time.toFixed(1)} s` : `point ${time}`;

/** The index of the last of these rising times that is not after `time`. */
export const upTo = (times, time) => Math.max(0, times.findLastIndex((t) => t <= time + 1e-6));

export const nearest = (times, time) =>
  times.reduce((best, t, at) => (Math.abs(t - time) < Math.abs(times[best] - time) ? at : best), 0);

/** The point of its curve that an episode shows at `time`. */
export function pointAt(episode, time) {
  const moments = momentsOf(episode);
  return upTo(timesOf(episode.curve), moments[upTo(moments, time)]);
}

/** When the widest gap between two episodes' curves opens, or null if they stay together. */
export function partingTime(pair) {
  if (!pair.every(({ curve }) => curve)) return null;
  const moments = sharedMoments(pair);
  const gaps = moments.map((time) => {
    const [one, other] = pair.map((episode) => episode.curve.path[pointAt(episode, time)]);
    return Math.abs(one - other);
  });
  const isApart = (gap) => gap >= PARTED - 1e-9;
  const widest = gaps.indexOf(Math.max(...gaps));
  if (!isApart(gaps[widest])) return null;
  return moments[gaps.findLastIndex((gap, at) => at < widest && !isApart(gap)) + 1];
}

/** When a frame was taken. Between two frames of the film, time is taken to pass evenly. */
export function secondsOfFrame({ film: { frames, seconds } }, frame) {
  const after = frames.findIndex((shown) => shown >= frame);
  if (after <= 0) return seconds.at(after);
  const share = (frame - frames[after - 1]) / (frames[after] - frames[after - 1]);
  return seconds[after - 1] + share * (seconds[after] - seconds[after - 1]);
}
