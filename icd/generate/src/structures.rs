//! The structures through which a physical device describes itself.

use std::collections::{BTreeMap, BTreeSet};

use heck::{ToSnakeCase, ToUpperCamelCase};
use roxmltree::Node;

use crate::registry::{Registry, children, name, rust_type};

/// The offered structures that may be chained to `head`, each with its members.
fn chained_to<'x>(registry: &Registry<'x>, head: &str) -> BTreeMap<&'x str, Vec<&'x str>> {
    let types = registry.offered("type").map(|(_, offered)| registry.get("type", offered));
    let chained = types.filter(|kind| kind.attribute("structextends").is_some_and(|heads| heads.contains(head)));
    chained.map(|kind| (name(kind), members(kind))).collect()
}

fn members<'x>(structure: Node<'x, 'x>) -> Vec<&'x str> {
    children(structure, "member").map(name).filter(|member| !["sType", "pNext"].contains(member)).collect()
}

pub fn features(registry: &Registry) -> String {
    let list =
        |members: &[&str]| members.iter().map(|member| member.to_upper_camel_case()).collect::<Vec<_>>().join(", ");
    let base = members(registry.get("type", "VkPhysicalDeviceFeatures"));
    let mut structures = chained_to(registry, "VkPhysicalDeviceFeatures2");
    structures.insert("VkPhysicalDeviceFeatures2", base.clone());
    let all: BTreeSet<_> = structures.values().flatten().map(|member| format!("    {},\n", list(&[member]))).collect();
    let arms = structures.iter().map(|(structure, members)| {
        format!("        {}::STRUCTURE_TYPE => &[{}],\n", rust_type(structure), list(members))
    });
    format!(
        "use ash::vk::{{self, TaggedStructure}};\n\n#[derive(Clone, Copy, Debug)]\npub enum Feature {{\n{}}}\n\n\
         /// The flags that follow a structure's header, in order.\n\
         pub fn members(structure: vk::StructureType) -> &'static [Feature] {{\n    use Feature::*;\n    \
         match structure {{\n{}        _ => &[],\n    }}\n}}\n",
        String::from_iter(all),
        String::from_iter(arms),
    )
}

pub fn properties(registry: &Registry) -> String {
    let structures = chained_to(registry, "VkPhysicalDeviceProperties2");
    // Where a version's summary has the member. Those on subgroups gained a prefix.
    let source = |member: &str| {
        let names = [member.to_snake_case(), format!("subgroup_{}", member.to_snake_case())];
        ["11", "12", "13"].into_iter().find_map(|version| {
            let summary = &structures[format!("VkPhysicalDeviceVulkan{version}Properties").as_str()];
            let found = summary.iter().map(|member| member.to_snake_case()).find(|field| names.contains(field))?;
            Some(format!("{} = v{version}.{found}", names[0]))
        })
    };
    let rows = structures.iter().filter_map(|(structure, members)| {
        let fields: Option<Vec<_>> = members.iter().map(|member| source(member)).collect();
        Some(format!("    {} {{ {} }}\n", rust_type(structure).trim_start_matches("vk::"), fields?.join(", ")))
    });
    format!("promoted_properties! {{\n{}}}\n", String::from_iter(rows))
}
