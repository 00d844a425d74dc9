//! Collects what the validation layers and the loader complain of.

use std::ffi::c_void;
use std::sync::Mutex;

use ash::vk;

type Severity = vk::DebugUtilsMessageSeverityFlagsEXT;
type Kind = vk::DebugUtilsMessageTypeFlagsEXT;

#[derive(Default)]
pub(crate) struct Messages(Mutex<Vec<String>>);

impl Messages {
    /// A messenger made from this must be destroyed before `self` moves or is dropped.
    pub(crate) fn messenger_info(&self, takes_info: bool) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
        vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(
                Severity::WARNING | Severity::ERROR | if takes_info { Severity::INFO } else { Severity::empty() },
            )
            .message_type(Kind::GENERAL | Kind::VALIDATION | Kind::PERFORMANCE)
            .pfn_user_callback(Some(collect))
            .user_data(std::ptr::from_ref(self).cast_mut().cast())
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

unsafe extern "system" fn collect(
    severity: Severity,
    kind: Kind,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes valid callback data, and the pointer from `messenger_info`, which outlives the messenger.
    let (text, messages) = unsafe { ((*data).message_as_c_str(), &*messages.cast::<Messages>()) };
    let text = text.unwrap_or_default().to_string_lossy().into_owned();
    // Images here stay in the general layout, which is valid, though some devices have faster ones.
    let is_advice = kind == Kind::PERFORMANCE && text.contains("instead of GENERAL");
    if !is_advice && (kind, severity) != (Kind::GENERAL, Severity::INFO) {
        messages.0.lock().unwrap().push(text);
    }
    vk::FALSE
}
