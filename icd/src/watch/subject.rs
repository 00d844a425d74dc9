//! One shader of one pipeline, as reports know it.

use std::sync::{Arc, Mutex, OnceLock};

use ash::vk::{self, Handle};
use scoria_core::abi::watch::{Finding, Watch};
use scoria_core::spirv::{ExecutionModel, Origins};

use super::Account;
use crate::allocator::OUT_OF_MEMORY;
use crate::compiler::fingerprint;
use crate::{Mapping, Result, lock};

pub struct Subject {
    pub model: ExecutionModel,
    /// As `SCORIA_DEBUG=dump` names the module.
    pub fingerprint: u64,
    pub watch: Option<Watch>,
    pub account: Option<Arc<Account>>,
    /// Known once it has been compiled.
    pub group_size: OnceLock<[u32; 3]>,
    words: Vec<u32>,
    findings: Option<Mapping>,
    /// With the name that the program gave it.
    pipeline: Mutex<(vk::Pipeline, Option<String>)>,
}

impl Subject {
    pub(super) fn new(model: ExecutionModel, words: &[u32], is_checked: bool) -> Result<Self> {
        let is_swapped = words.first().is_some_and(|magic| magic.to_le_bytes()[0] != 0x03);
        let findings = is_checked.then(|| Mapping::new((words.len() + 1) * size_of::<Finding>()).ok_or(OUT_OF_MEMORY));
        Ok(Self {
            model,
            fingerprint: fingerprint(words),
            watch: None,
            account: None,
            group_size: OnceLock::new(),
            words: words.iter().map(|&word| if is_swapped { word.swap_bytes() } else { word }).collect(),
            findings: findings.transpose()?,
            pipeline: Mutex::default(),
        })
    }

    pub(super) fn origins(&self) -> Origins<'_> {
        Origins(&self.words)
    }

    pub(super) fn findings_address(&self) -> Option<u64> {
        self.findings.as_ref().map(Mapping::address)
    }

    pub(super) fn findings(&self) -> &[Finding] {
        // SAFETY: the mapping has room for these, and they are all atomics.
        let all = |mapping: &Mapping| unsafe { core::slice::from_raw_parts(mapping.start().cast(), self.words.len()) };
        self.findings.as_ref().map_or(&[], all)
    }

    pub(super) fn pipeline(&self) -> vk::Pipeline {
        lock(&self.pipeline).0
    }

    pub fn label(&self, pipeline: vk::Pipeline, name: Option<String>) {
        *lock(&self.pipeline) = (pipeline, name);
        self.account.iter().for_each(|account| account.rename(self.title()));
    }

    pub(super) fn title(&self) -> String {
        let pipeline = match &*lock(&self.pipeline) {
            (_, Some(name)) => format!("{name:?}"),
            (pipeline, None) => format!("{:#x}", pipeline.as_raw()),
        };
        format!("pipeline {pipeline}, {} shader {:016x}", stage_name(self.model), self.fingerprint)
    }
}

pub fn stage_name(model: ExecutionModel) -> &'static str {
    match model {
        ExecutionModel::Vertex => "vertex",
        ExecutionModel::Fragment => "fragment",
        _ => "compute",
    }
}
