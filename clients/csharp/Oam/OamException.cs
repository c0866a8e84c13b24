#nullable enable
using System;

namespace Oam
{
    /// <summary>An error from the bridge, or the loss of it.</summary>
    public sealed class OamException : Exception
    {
        public const string Disconnected = "disconnected";

        /// <summary>A name from docs/bridge.md, such as "model_unavailable", or <see cref="Disconnected"/>.</summary>
        public string Code { get; }

        public OamException(string code, string message) : base(message) => Code = code;
    }
}
