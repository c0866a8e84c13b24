#nullable enable
using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Linq;
using System.Reflection;
using System.Threading;
using System.Threading.Tasks;

namespace Oam
{
    /// <summary>
    /// Something of the game's that the model may call. The model reads what it returns, or the
    /// message of what it throws.
    /// </summary>
    public sealed class Tool
    {
        readonly Func<Json, CancellationToken, Task<object?>> run;

        public string Name { get; }

        /// <summary>What the bridge is sent. Add to it for keys such as timeoutSeconds.</summary>
        public Dictionary<string, object?> Definition { get; }

        /// <summary>
        /// The schema comes from the delegate's parameters: strings, numbers, bools, enums and arrays of
        /// them, with [Description] and default values. It may take a CancellationToken, and be async.
        /// </summary>
        public Tool(string name, string description, Delegate function)
            : this(name, description, SchemaOf(function.Method), (arguments, token) => CallAsync(function, arguments, token)) { }

        /// <summary>With a JSON Schema of your own.</summary>
        public Tool(string name, string description, object parameters, Func<Json, CancellationToken, Task<object?>> run)
        {
            Name = name;
            Definition = new() { ["name"] = name, ["description"] = description, ["parameters"] = parameters };
            this.run = run;
        }

        internal Task<object?> RunAsync(Json arguments, CancellationToken cancellation) => run(arguments, cancellation);

        static object SchemaOf(MethodInfo method)
        {
            var parameters = method.GetParameters().Where(p => p.ParameterType != typeof(CancellationToken)).ToArray();
            var properties = new Dictionary<string, object>();
            foreach (var parameter in parameters)
            {
                var schema = SchemaOf(parameter.ParameterType);
                if (parameter.GetCustomAttribute<DescriptionAttribute>() is { } note) schema["description"] = note.Description;
                properties[parameter.Name] = schema;
            }
            return new { type = "object", properties, required = parameters.Where(p => !p.HasDefaultValue).Select(p => p.Name) };
        }

        static Dictionary<string, object> SchemaOf(Type type)
        {
            type = Nullable.GetUnderlyingType(type) ?? type;
            if (type.IsEnum) return new() { ["type"] = "string", ["enum"] = Enum.GetNames(type) };
            if (type.IsArray) return new() { ["type"] = "array", ["items"] = SchemaOf(type.GetElementType()) };
            var name = Type.GetTypeCode(type) switch
            {
                TypeCode.String => "string",
                TypeCode.Boolean => "boolean",
                TypeCode.Int32 or TypeCode.Int64 => "integer",
                TypeCode.Single or TypeCode.Double => "number",
                _ => throw new ArgumentException($"A tool cannot take a {type}; give it a schema, and read Json."),
            };
            return new() { ["type"] = name };
        }

        static object ValueOf(Json value, Type type)
        {
            type = Nullable.GetUnderlyingType(type) ?? type;
            if (type.IsEnum) return Enum.Parse(type, value.AsString());
            if (type.IsArray)
            {
                var array = Array.CreateInstance(type.GetElementType(), value.Items.Count);
                for (var index = 0; index < array.Length; index++)
                    array.SetValue(ValueOf(value.Items[index], type.GetElementType()), index);
                return array;
            }
            if (type == typeof(string)) return value.AsString();
            if (type == typeof(bool)) return value.AsBool();
            if (type == typeof(int)) return value.AsInt();
            if (type == typeof(long)) return value.AsLong();
            return Convert.ChangeType(value.AsDouble(), type);
        }

        static async Task<object?> CallAsync(Delegate function, Json arguments, CancellationToken cancellation)
        {
            object? Argument(ParameterInfo parameter)
            {
                if (parameter.ParameterType == typeof(CancellationToken)) return cancellation;
                var given = arguments[parameter.Name];
                return given.IsNull ? parameter.DefaultValue : ValueOf(given, parameter.ParameterType);
            }

            object? result;
            try { result = function.DynamicInvoke(function.Method.GetParameters().Select(Argument).ToArray()); }
            catch (TargetInvocationException error) { throw error.InnerException; }
            var returned = function.Method.ReturnType;
            if (result is Task task)
            {
                await task;
                result = returned.GetProperty("Result")?.GetValue(task);
            }
            return returned == typeof(void) || returned == typeof(Task) ? "Done." : result;
        }
    }
}
