// A worker that claims for itself: between reads it sweeps for entries that have been idle for ten minutes.
// Streamherd ages a dead worker's entries, so the next sweep takes them without that wait.
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "ioredis";

const { STREAM_NAME: stream, CONSUMER_GROUP: group, CONSUMER_NAME: name } = process.env;
const MIN_IDLE_MS = 10 * 60 * 1000;
const BATCH = 10;

const redis = new Redis(process.env.REDIS_URL, { password: process.env.REDIS_PASSWORD?.trim() });
process.on("SIGTERM", () => process.exit(0));

async function handle([entryId, pairs]) {
  const fields = new Map();
  for (let i = 0; i < pairs.length; i += 2) fields.set(pairs[i], pairs[i + 1]);
  const workMs = Number(fields.get("work_ms") ?? 0);
  if (Number.isNaN(workMs)) throw new Error(`work_ms of ${entryId} is not a number`);
  await sleep(workMs);
  await redis.hincrby(`${stream}:done:${group}`, fields.get("id"), 1);
  await redis.xack(stream, group, entryId);
}

let cursor = "0-0";
for (;;) {
  let entries;
  [cursor, entries] = await redis.xautoclaim(stream, group, name, MIN_IDLE_MS, cursor, "COUNT", BATCH);
  if (entries.length === 0) {
    const reply = await redis.xreadgroup("GROUP", group, name, "COUNT", BATCH, "BLOCK", 1000, "STREAMS", stream, ">");
    entries = reply?.[0][1] ?? [];
  }
  // Redis 6.2 gives null for an entry that was trimmed away.
  for (const entry of entries.filter(Boolean)) await handle(entry);
}
