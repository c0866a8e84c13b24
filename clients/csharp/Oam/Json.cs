#nullable enable
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;

namespace Oam
{
    /// <summary>A JSON value that cannot change. .NET Standard 2.1 has none of its own.</summary>
    public sealed class Json
    {
        public static readonly Json Null = new Json(null);

        /// <summary>Null, a bool, a string, a Number, a list or a dictionary.</summary>
        internal readonly object? Value;

        internal Json(object? value) => Value = value;

        /// <exception cref="FormatException">The text is not JSON.</exception>
        public static Json Parse(string text) => new JsonReader(text).ReadAll();

        /// <summary>From plain values, collections, dictionaries and objects' public members.</summary>
        public static Json From(object? value) => Parse(JsonWriter.Write(value));

        /// <summary>A member, or <see cref="Null"/> if there is none.</summary>
        public Json this[string key] =>
            Value is Dictionary<string, Json> members && members.TryGetValue(key, out var member)
                ? member
                : Null;

        public bool IsNull => Value == null;
        public IReadOnlyList<Json> Items => IsNull ? Array.Empty<Json>() : (IReadOnlyList<Json>)As<List<Json>>("a list");
        public IReadOnlyDictionary<string, Json> Members => As<Dictionary<string, Json>>("an object");
        public string AsString() => As<string>("a string");
        public bool AsBool() => As<bool>("true or false");
        public int AsInt() => checked((int)AsLong());
        public long AsLong() => long.Parse(Digits, NumberStyles.Float, CultureInfo.InvariantCulture);
        public double AsDouble() => double.Parse(Digits, CultureInfo.InvariantCulture);
        public string[] AsStrings() => Items.Select(item => item.AsString()).ToArray();

        /// <summary>As JSON text.</summary>
        public override string ToString() => JsonWriter.Write(this);

        string Digits => As<Number>("a number").Text;

        T As<T>(string kind) =>
            Value is T value ? value : throw new InvalidCastException($"{this} is not {kind}");

        /// <summary>Kept as written, so that a save loses no digit.</summary>
        internal sealed class Number
        {
            public readonly string Text;
            public Number(string text) => Text = text;
        }
    }
}
