// The parts of Bun 1.5 in use that bun-types does not declare yet.
declare module "bun" {
  namespace diff {
    interface Hunk {
      newStart: number;
      lines: string[];
    }
    function hunks(before: string, after: string): Hunk[];
    function createPatch(before: string, after: string): string;
    function chars(before: string, after: string): { added: boolean; removed: boolean; count: number }[];
  }
}
