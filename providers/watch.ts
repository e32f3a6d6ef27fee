// Watches the bytes of one reply on their way to the openai client, which hides keep-alives and the closing [DONE].

const TAIL = 500;

export class Watch {
  /** The last bytes that arrived. */
  tail = "";
  contentType = "";
  readonly #stall = new AbortController();
  /** Fires when nothing has arrived for too long. */
  readonly stalled = this.#stall.signal;
  readonly #timer?: Timer;

  /** `seconds` may be infinite. */
  constructor(seconds: number) {
    if (Number.isFinite(seconds)) this.#timer = setTimeout(() => this.#stall.abort(), seconds * 1000);
  }

  /** For the client's `fetch` option. */
  readonly fetch = async (url: string | URL | Request, init?: RequestInit): Promise<Response> => {
    // Bun's own five-minute timeout would cut a long think short.
    const response = await fetch(url, { ...init, timeout: false });
    this.contentType = response.headers.get("content-type") ?? "";
    const watcher = new TransformStream<Uint8Array, Uint8Array>({
      transform: (bytes, stream) => {
        this.#timer?.refresh();
        this.tail = (this.tail + Buffer.from(bytes.subarray(-TAIL)).toString()).slice(-TAIL);
        stream.enqueue(bytes);
      },
    });
    return new Response(response.body?.pipeThrough(watcher), response);
  };

  /** Whether the stream ended with Chat Completions' closing line. The same word in the model's text does not count. */
  get sawDone(): boolean {
    return /^data: ?\[DONE\]/m.test(this.tail);
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }
}
