export { ChannelCredentials, Status } from "nice-grpc";
export { Client, type ClientOptions } from "./client.js";
export { MemorydError } from "./errors.js";
export * from "./generated/index.google.protobuf.js";
export * from "./generated/index.memoryd.v1.js";
export { decodeMetadata, encodeMetadata, type Json, type JsonObject } from "./metadata.js";
export type { Memories, Upserted, UpsertOptions } from "./upsert.js";
