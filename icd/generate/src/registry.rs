//! Finds things in `vk.xml`. Anything missing from it is a panic.

use std::collections::HashMap;

use roxmltree::{Document, Node};

use crate::offer::{EXTENSIONS, VERSIONS};

pub struct Registry<'x> {
    /// By tag and name.
    definitions: HashMap<(&'x str, &'x str), Node<'x, 'x>>,
}

pub fn children<'x>(node: Node<'x, 'x>, tag: &'static str) -> impl Iterator<Item = Node<'x, 'x>> {
    node.children().filter(move |child| child.has_tag_name(tag) && is_vulkan(child))
}

/// The registry also describes Vulkan SC.
fn is_vulkan(node: &Node) -> bool {
    node.is_element() && node.attribute("api").is_none_or(|apis| apis.split(',').any(|api| api == "vulkan"))
}

/// Whether the driver offers what a block depends on: alternatives, each a list of versions and extensions.
fn is_met(block: &Node) -> bool {
    let is_offered =
        |name: &str| VERSIONS.iter().chain(EXTENSIONS).any(|&offer| offer == name.trim_matches(['(', ')']));
    block.attribute("depends").is_none_or(|text| text.split(',').any(|all| all.split('+').all(is_offered)))
}

pub fn child_text<'x>(node: Node<'x, 'x>, tag: &'static str) -> Option<&'x str> {
    children(node, tag).next()?.text()
}

pub fn name<'x>(node: Node<'x, 'x>) -> &'x str {
    let named = children(node, "proto").next().unwrap_or(node);
    node.attribute("name").or(child_text(named, "name")).unwrap_or_default()
}

/// The name that `ash` gives a C type.
pub fn rust_type(name: &str) -> String {
    match name {
        "void" => "c_void".into(),
        "char" => "c_char".into(),
        "float" => "f32".into(),
        "int32_t" => "i32".into(),
        "uint16_t" => "u16".into(),
        "uint32_t" => "u32".into(),
        "uint64_t" => "u64".into(),
        "size_t" => "usize".into(),
        _ => format!("vk::{}", name.trim_start_matches("Vk").replace("FlagBits", "Flags")),
    }
}

impl<'x> Registry<'x> {
    pub fn new(document: &'x Document) -> Self {
        let sections = document.root_element().children();
        let nodes = sections.clone().chain(sections.flat_map(|section| section.children())).filter(is_vulkan);
        Self { definitions: nodes.map(|node| ((node.tag_name().name(), name(node)), node)).collect() }
    }

    /// A definition, with aliases followed.
    pub fn get(&self, tag: &'x str, name: &'x str) -> Node<'x, 'x> {
        let node = self.definitions[&(tag, name)];
        node.attribute("alias").map_or(node, |alias| self.get(tag, alias))
    }

    pub fn header_version(&self) -> &'x str {
        self.get("type", "VK_HEADER_VERSION").last_child().and_then(|node| node.text()).expect("a number").trim()
    }

    /// The offered extensions of one type, `instance` or `device`.
    pub fn extensions(&self, kind: &str) -> Vec<Node<'x, 'x>> {
        let all = EXTENSIONS.iter().map(|name| self.get("extension", name));
        all.filter(|extension| extension.attribute("type") == Some(kind)).collect()
    }

    /// Each name of a `command` or `type` that is offered, after the version or extension that brings it.
    pub fn offered(&self, tag: &'static str) -> impl Iterator<Item = (Node<'x, 'x>, &'x str)> {
        let versions = VERSIONS.iter().map(|name| self.get("feature", name));
        versions.chain(EXTENSIONS.iter().map(|name| self.get("extension", name))).flat_map(move |source| {
            let blocks = children(source, "require").filter(is_met);
            blocks.flat_map(move |block| children(block, tag)).map(move |item| (source, name(item)))
        })
    }
}
