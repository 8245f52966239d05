// The audit's data, as the page holds it.

export const audit = JSON.parse(document.getElementById("audit").textContent);
export const [overall, ...taskBoards] = audit.boards;
export const policies = overall.standings.map((standing) => standing.policy);

const byId = new Map(audit.episodes.map((episode) => [episode.id, episode]));
export const episodeNamed = (id) => byId.get(id);

export const has = (name, board = overall) => board.standings.some(({ means }) => name in means);

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
