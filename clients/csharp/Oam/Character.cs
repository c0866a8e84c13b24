#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Oam
{
    /// <summary>An NPC. docs/games.md lists what a persona and the options may hold.</summary>
    public sealed class Character
    {
        readonly Bridge bridge;
        readonly Tool[] tools;

        /// <summary>Its `npc`, for Bridge.RequestAsync.</summary>
        public string Id { get; } = Guid.NewGuid().ToString("N");

        Character(Bridge bridge, IEnumerable<Tool>? tools) =>
            (this.bridge, this.tools) = (bridge, tools?.ToArray() ?? Array.Empty<Tool>());

        /// <summary>With prewarm, this waits until the model has loaded and read the persona.</summary>
        public static Task<Character> CreateAsync(
            Bridge bridge, object persona, IEnumerable<Tool>? tools = null, World? world = null,
            object? options = null, bool prewarm = false) =>
            new Character(bridge, tools).OpenAsync("npc/create", new() { ["persona"] = persona, ["options"] = options }, world, prewarm);

        /// <summary>A new character from the text of SaveAsync, which holds neither delegates nor the world.</summary>
        public static Task<Character> RestoreAsync(
            Bridge bridge, string save, IEnumerable<Tool>? tools = null, World? world = null, bool prewarm = false) =>
            new Character(bridge, tools).OpenAsync("npc/restore", new() { ["state"] = Json.Parse(save) }, world, prewarm);

        /// <param name="onText">Gets the whole line so far, each time that it changes.</param>
        /// <param name="context">For this turn alone.</param>
        /// <param name="cancellation">Cancels this character's turns, which leave no trace in its history.</param>
        public async Task<Reply> TalkAsync(
            string line, Action<string>? onText = null, Action<string>? onEmotion = null,
            object? context = null, CancellationToken cancellation = default)
        {
            var text = "";
            void Show(Json streamed)
            {
                switch (streamed["type"].AsString())
                {
                    case "emotion": onEmotion?.Invoke(streamed["emotion"].AsString()); break;
                    case "lineDelta": onText?.Invoke(text += streamed["delta"].AsString()); break;
                    case "lineReset": onText?.Invoke(text = streamed["line"].AsString()); break;
                }
            }

            cancellation.ThrowIfCancellationRequested();
            var turn = bridge.RequestAsync("npc/talk", new { npc = Id, line, context, stream = true }, tools, Show);
            using (cancellation.Register(() => bridge.RequestAsync("npc/cancel", new { npc = Id })))
                return new Reply(await turn);
        }

        /// <summary>One remark, without history or tools.</summary>
        public async Task<string> BarkAsync(string? situation = null) =>
            (await bridge.RequestAsync("npc/bark", new { npc = Id, situation }))["line"].AsString();

        /// <summary>Persona, options, memory and conversation, as text for your save file.</summary>
        public async Task<string> SaveAsync() =>
            (await bridge.RequestAsync("npc/state", new { npc = Id }))["state"].ToString();

        public Task DeleteAsync() => bridge.RequestAsync("npc/delete", new { npc = Id });

        async Task<Character> OpenAsync(string method, Dictionary<string, object?> parameters, World? world, bool prewarm)
        {
            parameters["npc"] = Id;
            parameters["tools"] = tools.Select(tool => tool.Definition);
            parameters["world"] = world?.Id;
            parameters["prewarm"] = prewarm;
            await bridge.RequestAsync(method, parameters);
            return this;
        }
    }

    public sealed class Reply
    {
        /// <summary>All of the result, with toolCalls and usage.</summary>
        public Json Json { get; }

        internal Reply(Json json) => Json = json;

        public string Line => Json["line"].AsString();
        public string Emotion => Json["emotion"].AsString();
        public string[] PlayerOptions => Json["playerOptions"].AsStrings();
        public bool EndsConversation => Json["endsConversation"].AsBool();
        public int Relationship => Json["relationship"].AsInt();
        public bool IsFallback => Json["isFallback"].AsBool();
    }
}
