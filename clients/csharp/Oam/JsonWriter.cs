#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Reflection;
using System.Text;

namespace Oam
{
    sealed class JsonWriter
    {
        readonly StringBuilder text = new StringBuilder();

        public static string Write(object? value)
        {
            var writer = new JsonWriter();
            writer.Append(value, 0);
            return writer.text.ToString();
        }

        void Append(object? value, int depth)
        {
            if (depth > JsonReader.MaxDepth)
                throw new ArgumentException($"A {value?.GetType()} holds itself, so it cannot be JSON.");
            switch (value)
            {
                case null: text.Append("null"); break;
                case Json json: Append(json.Value, depth); break;
                case Json.Number number: text.Append(number.Text); break;
                case bool flag: text.Append(flag ? "true" : "false"); break;
                case string or char or Enum or Guid: AppendString(value.ToString()); break;
                case DateTime time: AppendString(time.ToString("o")); break;
                case double number when !double.IsFinite(number):
                case float single when !float.IsFinite(single):
                    throw new ArgumentException($"JSON has no number {value}.");
                case double or float:
                    text.Append(((IFormattable)value).ToString("R", CultureInfo.InvariantCulture));
                    break;
                case IConvertible number: text.Append(number.ToString(CultureInfo.InvariantCulture)); break;
                case IDictionary members: AppendObject(members, depth); break;
                case IEnumerable items: AppendList(items, depth); break;
                default: AppendObject(PublicMembers(value), depth); break;
            }
        }

        static Dictionary<string, object?> PublicMembers(object value)
        {
            const BindingFlags Public = BindingFlags.Public | BindingFlags.Instance;
            var members = new Dictionary<string, object?>();
            foreach (var field in value.GetType().GetFields(Public))
                members[field.Name] = field.GetValue(value);
            foreach (var property in value.GetType().GetProperties(Public))
                if (property.CanRead && property.GetIndexParameters().Length == 0)
                    members[property.Name] = property.GetValue(value);
            return members;
        }

        void AppendObject(IDictionary members, int depth)
        {
            text.Append('{');
            var separator = "";
            foreach (DictionaryEntry member in members)
            {
                text.Append(separator);
                AppendString(Convert.ToString(member.Key, CultureInfo.InvariantCulture));
                text.Append(':');
                Append(member.Value, depth + 1);
                separator = ",";
            }
            text.Append('}');
        }

        void AppendList(IEnumerable items, int depth)
        {
            text.Append('[');
            var separator = "";
            foreach (var item in items)
            {
                text.Append(separator);
                Append(item, depth + 1);
                separator = ",";
            }
            text.Append(']');
        }

        void AppendString(string value)
        {
            text.Append('"');
            foreach (var c in value)
            {
                if (c < ' ') text.Append("\\u").Append(((int)c).ToString("x4"));
                else if (c == '"' || c == '\\') text.Append('\\').Append(c);
                else text.Append(c);
            }
            text.Append('"');
        }
    }
}
