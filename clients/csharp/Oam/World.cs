#nullable enable
using System.Threading.Tasks;

namespace Oam
{
    /// <summary>One JSON object of facts that characters share.</summary>
    public sealed class World
    {
        readonly Bridge bridge;

        /// <summary>Its `world`, for Bridge.RequestAsync.</summary>
        public string Id { get; }

        World(Bridge bridge, string id) => (this.bridge, Id) = (bridge, id);

        public static async Task<World> CreateAsync(Bridge bridge, object? state = null) =>
            new World(bridge, (await bridge.RequestAsync("world/create", new { state }))["world"].AsString());

        public static Task<World> RestoreAsync(Bridge bridge, string save) => CreateAsync(bridge, Json.Parse(save));

        public async Task<Json> GetAsync(string path) =>
            (await bridge.RequestAsync("world/get", new { world = Id, path }))["value"];

        public Task SetAsync(string path, object? value) => bridge.RequestAsync("world/set", new { world = Id, path, value });

        public async Task<string> SaveAsync() =>
            (await bridge.RequestAsync("world/snapshot", new { world = Id }))["state"].ToString();

        public Task DeleteAsync() => bridge.RequestAsync("world/delete", new { world = Id });
    }
}
