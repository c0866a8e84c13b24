import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, api, prompt] = process.argv.slice(2);
const provider = (api === "messages" ? createAnthropic : createOpenAI)({ baseURL, apiKey: "unused" });
globalThis.AI_SDK_LOG_WARNINGS = false;

const cities = [];
const result = streamText({
  model: provider[api]("system"),
  prompt,
  stopWhen: stepCountIs(4),
  tools: {
    get_weather: tool({
      description: "Current weather for a city.",
      inputSchema: z.object({ city: z.string() }),
      execute: async ({ city }) => {
        cities.push(city);
        return "sleet, 3 degrees";
      },
    }),
  },
});
console.log(JSON.stringify({ text: await result.text, cities }));
