// Carries out the commands of the shared tests and benchmark, which clients/drivers lists.
import { createReadStream, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import * as memoryd from "../src/index.js";

type Row = Partial<memoryd.Memory> & { metadata?: object };
type Command = Record<"op" | "address" | "tenant" | "key" | "ca" | "space" | "path", string> &
  Record<"query" | "scope" | "field", string> &
  Record<"retryMs" | "batchBytes" | "count" | "size" | "mode" | "least", number> &
  Record<"ids" | "texts", string[]> & {
    skipInvalid: boolean;
    expected?: number;
    vector: number[];
    memory: Row;
    memories: Row[];
  };

const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
let client = new memoryd.Client();

const say = (message: object) => console.log(memoryd.encodeMetadata(message));
const encode = ({ metadata, ...row }: Row) => ({
  ...row,
  metadataJson: metadata && memoryd.encodeMetadata(metadata),
});
const decode = ({ id, content, metadataJson }: memoryd.Memory) => ({
  id,
  content,
  metadata: memoryd.decodeMetadata(metadataJson),
});

async function tell(progress: unknown) {
  say({ progress });
  await input.next();
}

async function hits(request: Parameters<typeof client.memory.search>[0]) {
  const ids = [];
  for await (const page of client.memory.search(request)) {
    ids.push(...page.hits.map((hit) => hit.memory?.id));
  }
  return ids;
}

const ops: Record<string, (command: Command) => Promise<unknown>> = {
  async connect({ address, tenant, key, ca, retryMs }) {
    const tls = ca ? memoryd.ChannelCredentials.createSsl(readFileSync(ca)) : false;
    client.close();
    client = new memoryd.Client({ address, tenant, apiKey: key, tls, retryForMs: retryMs });
    return true;
  },

  async upsert({ memories, space, skipInvalid, batchBytes }) {
    const { count, rejections } = await client.upsert(memories.map(encode), {
      space,
      skipInvalid,
      batchBytes,
      onBatch: (start, { ids }) => tell({ start, ids }),
    });
    return { count, rejected: rejections.map((each) => each.index) };
  },

  async put({ memory, expected }) {
    const expectedRevision = expected === undefined ? undefined : BigInt(expected);
    const mutations = [{ put: encode(memory), expectedRevision }];
    return (await client.memory.commit({ mutations })).revision;
  },

  async get({ space, ids }) {
    const found = [];
    for await (const page of client.memory.get({ space, ids })) {
      found.push(...page.memories.map(decode));
    }
    return found;
  },

  search({ query, vector, mode, scope, field, least }) {
    const filter = { scopes: [scope], where: [{ field, gte: { integer: BigInt(least) } }] };
    return hits({ query, vector, mode, filter });
  },

  async watch({ count }) {
    const events = [];
    let started = false;
    for await (const response of client.history.watch({})) {
      if (!started) await tell(response.token);
      started = true;
      events.push(...response.events.map(({ put, deletedId }) => (put ? decode(put) : deletedId)));
      if (events.length >= count) break;
    }
    return events;
  },

  async save({ path }) {
    async function* chunks() {
      for await (const part of client.snapshot.save({})) yield part.chunk;
    }
    await writeFile(path, chunks());
    return true;
  },

  async restore({ path }) {
    const parts = createReadStream(path).map((chunk) => ({ chunk }));
    return (await client.snapshot.restore(parts)).memoryCount;
  },

  async bench({ path, size, ids, texts }) {
    const numbers = new Float32Array(new Uint8Array(readFileSync(path)).buffer);
    const vector = (n: number) => Array.from(numbers.subarray(n * size, (n + 1) * size));
    function* memories() {
      for (const [n, id] of ids.entries()) yield { id, content: texts[n], vector: vector(n) };
    }
    let start = performance.now();
    await client.upsert(memories());
    const seconds = [(performance.now() - start) / 1000];
    const found = [];
    for (let n = ids.length; n < numbers.length / size; n++) {
      start = performance.now();
      found.push(await hits({ vector: vector(n) }));
      seconds.push((performance.now() - start) / 1000);
    }
    return { seconds, found };
  },
};

for (let line = await input.next(); !line.done; line = await input.next()) {
  const command = memoryd.decodeMetadata(line.value) as unknown as Command;
  try {
    say({ result: await ops[command.op](command) });
  } catch (error) {
    if (!(error instanceof memoryd.MemorydError)) throw error;
    say({ code: error.code, reason: error.reason, message: error.message });
  }
}
client.close();
