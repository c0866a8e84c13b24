#nullable enable
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text;
using System.Text.RegularExpressions;

namespace Oam
{
    sealed class JsonReader
    {
        public const int MaxDepth = 512;
        static readonly Regex NumberPattern = new Regex(@"\G-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?");

        readonly string text;
        int at;

        public JsonReader(string text) => this.text = text.TrimStart('\uFEFF');

        public Json ReadAll()
        {
            var value = Read(0);
            SkipSpace();
            return at == text.Length ? value : throw Expected("the end");
        }

        Json Read(int depth)
        {
            if (depth > MaxDepth) throw Expected($"at most {MaxDepth} levels");
            if (Take("null")) return Json.Null;
            if (Take("true")) return new Json(true);
            if (Take("false")) return new Json(false);
            if (Take("\"")) return new Json(ReadString());
            if (Take("["))
            {
                var items = new List<Json>();
                ReadEach("]", () => items.Add(Read(depth + 1)));
                return new Json(items);
            }
            if (Take("{"))
            {
                var members = new Dictionary<string, Json>();
                ReadEach("}", () =>
                {
                    Require("\"");
                    var key = ReadString();
                    Require(":");
                    members[key] = Read(depth + 1);
                });
                return new Json(members);
            }
            var number = NumberPattern.Match(text, at);
            if (!number.Success) throw Expected("a value");
            at += number.Length;
            return new Json(new Json.Number(number.Value));
        }

        void ReadEach(string end, Action readOne)
        {
            if (Take(end)) return;
            do readOne(); while (Take(","));
            Require(end);
        }

        string ReadString()
        {
            var result = new StringBuilder();
            for (var c = Next(); c != '"'; c = Next())
                result.Append(c == '\\' ? ReadEscape() : c);
            return result.ToString();
        }

        char ReadEscape()
        {
            var letter = Next();
            var index = "\"\\/bfnrt".IndexOf(letter);
            if (index >= 0) return "\"\\/\b\f\n\r\t"[index];
            if (letter == 'u' && ushort.TryParse(
                $"{Next()}{Next()}{Next()}{Next()}", NumberStyles.AllowHexSpecifier, null, out var code))
                return (char)code;
            throw Expected("an escape");
        }

        char Next() => at < text.Length ? text[at++] : throw Expected("the rest of a string");

        void Require(string word)
        {
            if (!Take(word)) throw Expected(word);
        }

        bool Take(string word)
        {
            SkipSpace();
            if (string.CompareOrdinal(text, at, word, 0, word.Length) != 0) return false;
            at += word.Length;
            return true;
        }

        void SkipSpace()
        {
            while (at < text.Length && " \t\r\n".IndexOf(text[at]) >= 0) at++;
        }

        FormatException Expected(string what) =>
            new FormatException($"This is not JSON: expected {what} at character {at}.");
    }
}
