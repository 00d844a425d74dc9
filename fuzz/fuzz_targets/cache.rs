//! Any data is safe to offer as a pipeline cache.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // SAFETY: that is the driver's function.
    unsafe { scoria_inputs::cache::check(vulkan_scoria::vk_icdGetInstanceProcAddr, bytes) }
});
