// Stores memories in bulk, searches them, and reads an error's reason.
import { Client, decodeMetadata, ErrorReason, encodeMetadata, MemorydError } from "memoryd-client";

const client = new Client({ address: process.env.MEMORYD_SERVER, tenant: "example" });

const notes = ["Zoë prefers aisle seats", "Deploys freeze on Fridays"].map((content, n) => ({
  id: String(n),
  content,
  metadataJson: encodeMetadata({ account: 2n ** 53n + 1n }),
}));
console.log(`stored ${(await client.upsert(notes)).count}`);

for await (const page of client.memory.search({ query: "aisle or window?", limit: 1 })) {
  for (const { memory } of page.hits) {
    console.log(`${memory?.content} ${decodeMetadata(memory?.metadataJson ?? "").account}`);
  }
}

try {
  await client.memory.describe({ space: "nowhere" });
} catch (error) {
  if (!(error instanceof MemorydError && error.reason === ErrorReason.SPACE_NOT_FOUND)) throw error;
  console.log("no such space");
}
client.close();
