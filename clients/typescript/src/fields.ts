import { type ClientMiddleware, Status, type TsProtoServiceDefinition } from "nice-grpc";
import { MemorydError } from "./errors.js";

/** A generated message type. What `fromPartial` returns has every field of the type. */
interface MessageType<T> {
  fromPartial(given: never): T;
}

/**
 * The whole message for a partial one. The generated code passes over what it does not know, which
 * TypeScript catches only in literals. A filter without its misspelt part would select more.
 */
export function checked<T>(type: MessageType<T>, given: unknown, place: string): T {
  let message: T;
  try {
    message = type.fromPartial(given as never);
  } catch (error) {
    throw invalid(`${place} has a field of the wrong type: ${(error as Error).message}`);
  }
  checkFields(given, message, place);
  return message;
}

/** Checks each request before it is sent. */
export function checking(service: TsProtoServiceDefinition): ClientMiddleware {
  const types = new Map(
    Object.values(service.methods).map((each) => [
      `/${service.fullName}/${each.name}`,
      each.requestType as MessageType<unknown>,
    ]),
  );
  return async function* (call, options) {
    const type = types.get(call.method.path) as MessageType<unknown>;
    const check = (request: unknown) => checked(type, request, "the request");
    async function* each(requests: AsyncIterable<unknown>) {
      for await (const request of requests) yield check(request);
    }
    const request = call.requestStream ? each(call.request) : check(call.request);
    return yield* call.next(request as never, options);
  };
}

/** Refuses what `given` has and `known` lacks, at any depth. */
export function checkFields(given: unknown, known: unknown, place: string): void {
  if (given === undefined || given === null || given === known) return;
  if (typeof known !== "object" || known === null) return;
  if (Array.isArray(known)) {
    // A list of numbers or of strings has no fields.
    if (typeof known[0] !== "object") return;
    for (const [n, item] of known.entries()) {
      checkFields((given as unknown[])[n], item, `${place}[${n}]`);
    }
    return;
  }
  if (Object.prototype.toString.call(given) !== "[object Object]") {
    throw invalid(`${place} must be a plain object`);
  }
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(known, name)) {
      const names = Object.keys(known).join(", ");
      throw invalid(`${place} has no field ${JSON.stringify(name)}. Its fields are ${names}.`);
    }
    checkFields(value, (known as Record<string, unknown>)[name], `${place}.${name}`);
  }
}

function invalid(message: string): MemorydError {
  return new MemorydError(Status.INVALID_ARGUMENT, message, "INVALID_FIELD");
}
