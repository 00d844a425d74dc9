//! Entry points, and the tables that name them.

use std::collections::{BTreeMap, BTreeSet};

use heck::ToSnakeCase;
use roxmltree::Node;

use crate::registry::{Registry, child_text, children, name, rust_type};

pub fn extensions(registry: &Registry) -> String {
    let table = |kind: &str| {
        let rows = registry.extensions(kind).into_iter().map(|extension| {
            let version = extension.descendants().find(|node| name(*node).ends_with("_SPEC_VERSION"));
            let version = version.and_then(|node| node.attribute("value")).expect("a version");
            format!("    (c\"{}\", {version}),\n", name(extension))
        });
        format!("\npub const {}: &[(&CStr, u32)] = &[\n{}];\n", kind.to_uppercase(), rows.collect::<String>())
    };
    format!("use core::ffi::CStr;\n{}{}", table("instance"), table("device"))
}

pub fn entry_points(registry: &Registry) -> String {
    let extensions = ["instance", "device"].map(|kind| registry.extensions(kind));
    let (mut functions, mut rows) = (BTreeSet::new(), BTreeMap::new());
    for (source, offered) in registry.offered("command") {
        let command = registry.get("command", offered);
        let level = match children(command, "param").next().and_then(|first| child_text(first, "type")) {
            Some("VkInstance") => "Instance",
            Some("VkPhysicalDevice") => "PhysicalDevice",
            Some("VkDevice" | "VkQueue" | "VkCommandBuffer") => "Device",
            _ => "Global",
        };
        let origin = match extensions.each_ref().map(|list| list.iter().position(|&extension| extension == source)) {
            [Some(index), _] => format!("InstanceExtension({index})"),
            [_, Some(index)] => format!("Extension({index})"),
            _ => format!("Version({})", name(source).strip_prefix("VK_VERSION_1_").expect("a version")),
        };
        rows.insert(offered, format!("    (\"{offered}\", {level}, {origin}, {} as _),\n", function_name(command)));
        functions.insert(function(command));
    }
    format!(
        "use core::ffi::{{c_char, c_void}};\n\nuse ash::vk;\n\nuse crate::lookup::{{Command, Level::*, Origin::*}};\n\n\
         {}\npub const COMMANDS: &[Command] = &[\n{}];\n",
        String::from_iter(functions),
        String::from_iter(rows.into_values()),
    )
}

fn function_name(command: Node) -> String {
    name(command).trim_start_matches("vk").trim_end_matches("KHR").to_snake_case()
}

fn function(command: Node) -> String {
    let parameters: Vec<_> = children(command, "param").collect();
    let length_of = |array: Node| parameters.iter().position(|&length| array.attribute("len") == Some(name(length)));
    let types = parameters.iter().map(|&parameter| parameter_type(parameter, length_of(parameter).is_some()));
    let declared: Vec<_> = types.enumerate().map(|(index, kind)| format!("a{index}: {kind}")).collect();
    // An array and its length are passed on as one argument.
    let is_length = |index: usize| parameters.iter().any(|&array| length_of(array) == Some(index));
    let passed = parameters.iter().enumerate().filter(|&(index, _)| !is_length(index)).map(|(index, &parameter)| {
        length_of(parameter).map_or(format!("a{index}"), |length| format!("(a{index}, a{length})"))
    });
    let result = match children(command, "proto").next().and_then(|proto| child_text(proto, "type")) {
        Some("void") | None => String::new(),
        Some(kind) => format!(" -> {}", rust_type(kind)),
    };
    let passed = passed.collect::<Vec<_>>().join(", ");
    format!("entry!({}({}){result}; {passed});\n", function_name(command), declared.join(", "))
}

fn parameter_type(parameter: Node, has_length: bool) -> String {
    let text: String = parameter.children().filter(Node::is_text).filter_map(|node| node.text()).collect();
    let base = match child_text(parameter, "type").expect("a type") {
        "void" if has_length => "u8".into(),
        kind => rust_type(kind),
    };
    let pointer = if text.contains("const") { "*const " } else { "*mut " };
    pointer.repeat(text.matches(['*', '[']).count()) + &base
}
