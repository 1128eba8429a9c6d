// One tool loop that ends in a receipt, for each round. Prints what ran and what came back.
import { openai } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [protocol, streamed, structured, rounds] = JSON.parse(process.argv[2]);
const results = [];
for (let round = 0; round < rounds; round++) {
  const ran = [];
  const refund = tool({
    description: "Refund an order.",
    inputSchema: z.object({ order: z.string(), amount: z.number() }),
    execute: (input) => (ran.push(input), "refund R-77 made"),
  });
  const receipt = z.object({ order: z.string(), refunded: z.boolean(), city: z.string() });
  const result = await (streamed ? streamText : generateText)({
    model: protocol === "chat" ? openai.chat("auto") : openai("auto"),
    prompt: "Refund order A-1042.",
    tools: { refund },
    output: structured ? Output.object({ schema: receipt }) : undefined,
    stopWhen: stepCountIs(2),
    maxRetries: 0,
  });
  results.push([await (structured ? result.output : result.text), ran]);
}
console.log(JSON.stringify(results));
