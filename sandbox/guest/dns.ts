// The sandbox's name server, as a pure function from query to reply. The format is that of RFC 1035, section 4.1.

const HEADER = 12;
const [A, AAAA, INTERNET] = [1, 28, 1];
const [NO_ERROR, FORMAT_ERROR, NO_SUCH_NAME, NOT_IMPLEMENTED] = [0, 1, 3, 4];
const [IS_REPLY, OPCODE, RECURSION_DESIRED, RECURSION_AVAILABLE] = [0x8000, 0x7800, 0x100, 0x80];
const [LONGEST_LABEL, LONGEST_NAME] = [63, 255];
/** A pointer to the name in the question, type A, class IN, a lifetime of 0 seconds, and 4 bytes to follow. */
const RECORD = [0xc0, HEADER, 0, A, 0, INTERNET, 0, 0, 0, 0, 0, 4];

/** The one question of a query, and the offset at which it ends. */
function readQuestion(query: Buffer): { labels: string[]; type: number; group: number; end: number } | undefined {
  if (query.readUInt16BE(4) !== 1) return;
  const labels: string[] = [];
  let at = HEADER;
  for (let length = query[at]; length; length = query[at]) {
    // A longer one is a pointer to an earlier name, and the first name has none.
    if (length > LONGEST_LABEL) return;
    labels.push(query.toString("latin1", at + 1, at + 1 + length));
    at += 1 + length;
  }
  const end = at + 5;
  if (end > query.length || at - HEADER >= LONGEST_NAME) return;
  return { labels, type: query.readUInt16BE(at + 1), group: query.readUInt16BE(at + 3), end };
}

/** `addressOf` gives a host name's IPv4 address, if it has one. Bytes that are no query get no reply. */
export function replyTo(query: Buffer, addressOf: (name: string) => string | undefined): Buffer | undefined {
  if (query.length < HEADER) return;
  const flags = query.readUInt16BE(2);
  if (flags & IS_REPLY) return;
  const question = readQuestion(query);
  const reply = (code: number, address?: string) => {
    const record = address ? [...RECORD, ...address.split(".").map(Number)] : [];
    const bytes = Buffer.concat([query.subarray(0, question?.end ?? HEADER), Buffer.from(record)]);
    bytes.writeUInt16BE(IS_REPLY | RECURSION_AVAILABLE | (flags & (OPCODE | RECURSION_DESIRED)) | code, 2);
    bytes.fill(0, 4, HEADER);
    bytes.writeUInt16BE(question ? 1 : 0, 4);
    bytes.writeUInt16BE(address ? 1 : 0, 6);
    return bytes;
  };
  if (!question) return reply(FORMAT_ERROR);
  const { labels, type, group } = question;
  // An empty answer would claim that the real name has no such record.
  if (flags & OPCODE || group !== INTERNET || (type !== A && type !== AAAA)) return reply(NOT_IMPLEMENTED);
  const isHostName = labels.length > 0 && labels.every((label) => /^[\w-]+$/.test(label));
  const address = isHostName ? addressOf(labels.join(".").toLowerCase()) : undefined;
  if (!address) return reply(NO_SUCH_NAME);
  return reply(NO_ERROR, type === A ? address : undefined);
}
