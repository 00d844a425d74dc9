//! Processes that are set up in unusual ways.

use std::arch::asm;
use std::ffi::{c_char, c_void};
use std::path::Path;
use std::process::Command;
use std::{env, fs, mem, ptr, thread};

use scoria_harness::{Binding, Gpu, Options, image_info, vk};
use scoria_suite::case::{Cases, is_on_a_model, require};
use scoria_suite::glsl;

use crate::capacities::nested_output;
use crate::process::{self, driver_threads, filter_calls, in_child, loaded, open_library, read, succeeds};
use crate::scene::Scene;
use crate::work::{assert_computes, new_gpu, require_cpu, start_endless};

const SMALL_STACK_BYTES: usize = 128 << 10;

pub fn add(cases: &mut Cases) {
    cases.add_alone("floating_point_states", floating_point_states);
    cases.add_alone("symbols_and_libraries", symbols_and_libraries);
    cases.add_alone("global_llvm_and_libxcb", global_llvm_and_libxcb);
    cases.add_alone("written_memory_never_executes", written_memory_never_executes);
    cases.add_alone("no_new_code_executes", no_new_code_executes);
    cases.add_alone("affinity_of_one_processor", affinity_of_one_processor);
    cases.add_alone("quota_of_one_processor", quota_of_one_processor);
    cases.add_alone("small_stacks", small_stacks);
}

fn floating_point_states() {
    const DEFAULT: u32 = 0x1f80;
    const FLUSHING: u32 = 0x8040;
    const ROUNDINGS: [u32; 3] = [0x2000, 0x4000, 0x6000];
    const UNMASKED: u32 = 0;
    const RAISED: u32 = 0x3f;
    let swap = |state: u32| {
        let mut before = 0u32;
        // SAFETY: the scene does no arithmetic of its own, and the default is back before anything else does.
        unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &raw const state) };
        before
    };
    let scene = Scene::new();
    let expected = scene.play(None).unwrap();
    expected.assert_right();
    let mut states = vec![DEFAULT, DEFAULT | FLUSHING];
    states.extend(ROUNDINGS.map(|rounding| DEFAULT | rounding));
    // A model's own arithmetic runs on the caller's thread, where it raises exceptions.
    let ignored = if is_on_a_model() { RAISED } else { 0 };
    states.extend((!is_on_a_model()).then_some(UNMASKED));
    for state in states {
        swap(state);
        let outcome = scene.play(None);
        assert_eq!(swap(DEFAULT) & !ignored, state, "the state has changed");
        assert!(outcome.unwrap() == expected, "the results differ in state {state:#x}");
    }
}

/// With nothing but these, nothing in the process can take the place of a part of the driver, nor the reverse.
fn symbols_and_libraries() {
    let _gpu = new_gpu();
    let list = |tool: &str, options: &[&str]| {
        let run = Command::new(tool).args(options).arg(&loaded("libvulkan_scoria")[0]).output();
        String::from_utf8(run.expect("binutils are missing").stdout).unwrap()
    };
    let exported = list("nm", &["--dynamic", "--defined-only", "--just-symbols"]);
    assert!(exported.lines().count() == 3 && exported.lines().all(|name| name.starts_with("vk_icd")), "{exported}");
    let headers = list("objdump", &["--private-headers"]);
    let needed: Vec<_> = headers.lines().filter_map(|line| line.trim().strip_prefix("NEEDED")).map(str::trim).collect();
    let is_basic = |name: &&str| ["libc.", "libm.", "libgcc_s.", "ld-linux"].iter().any(|base| name.starts_with(base));
    assert!(!needed.is_empty() && needed.iter().all(is_basic), "{needed:?}");
}

fn global_llvm_and_libxcb() {
    let find = |name: &str| {
        let files = fs::read_dir("/usr/lib/x86_64-linux-gnu").into_iter().flatten().flatten();
        let found =
            files.filter(|file| file.file_name().to_string_lossy().starts_with(name)).map(|file| file.path()).max();
        require(found.is_some(), name);
        found.unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let own_xcb = folder.path().join("libxcb.so.1");
    fs::copy(find("libxcb.so.1"), &own_xcb).unwrap();
    let [_, xcb] = [&find("libLLVM-"), &own_xcb].map(|path| open_library(path, libc::RTLD_NOW | libc::RTLD_GLOBAL));
    Scene::new().play(None).unwrap().assert_right();

    type Connect = unsafe extern "C" fn(*const c_char, *mut i32) -> *mut c_void;
    let gpu = Gpu::new(Options { presents: true, ..Options::default() });
    // SAFETY: that is the function's type. A name that cannot be parsed gives a broken connection, and opens nothing.
    unsafe {
        let connect = mem::transmute::<*mut c_void, Connect>(libc::dlsym(xcb, c"xcb_connect".as_ptr()));
        assert!(!gpu.presents_to_visual(connect(c"no display".as_ptr(), ptr::null_mut()), 0));
    }
    assert_eq!(loaded("libxcb.so"), [own_xcb], "a connection was given to another copy of its library");
}

fn written_memory_never_executes() {
    let (scene, name) = (Scene::new(), new_gpu().name());
    // SAFETY: this only changes what the process may map.
    let status = unsafe { libc::prctl(libc::PR_SET_MDWE, u64::from(libc::PR_MDWE_REFUSE_EXEC_GAIN), 0u64, 0u64, 0u64) };
    require(status == 0, "PR_SET_MDWE, of Linux 6.3");
    scene.play(None).unwrap().assert_right();
    assert_eq!(new_gpu().name(), name, "the device has taken a slower path");
}

fn no_new_code_executes() {
    let scene = Scene::new();
    require(env::var_os("SCORIA_ISA").is_none(), "a free choice of code path");
    let gpu = new_gpu();
    require_cpu(&gpu);
    // The C library then needs `mprotect` for no stack and no heap.
    process::Footprint::steady_the_c_library();
    filter_calls(&[libc::SYS_mprotect, libc::SYS_memfd_create], true, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32);
    scene.play(None).unwrap().assert_right();
}

/// Once work that would keep any number busy has run for a while.
fn count_workers(least: usize) -> usize {
    let gpu = new_gpu();
    let fence = start_endless(&gpu);
    process::await_driver_threads(least);
    assert!(fence.try_wait(std::time::Duration::from_millis(200)).is_err());
    mem::forget(fence);
    driver_threads().len()
}

fn require_more_than_one_worker() {
    require_cpu(&new_gpu());
    require(thread::available_parallelism().unwrap().get() > 1, "two processors");
    require(env::var_os("SCORIA_THREADS").is_none(), "a free choice of threads");
    assert!(count_workers(2) > 1);
}

fn affinity_of_one_processor() {
    require_more_than_one_worker();
    // SAFETY: zeroes are an empty set, and the size is the set's.
    unsafe {
        let mut processors = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut processors);
        succeeds(libc::sched_setaffinity(0, size_of_val(&processors), &processors));
    }
    assert_eq!(count_workers(1), 1);
    assert_computes(&new_gpu());
}

/// The quota is only shown, in files of a private mount namespace: the machine's own groups stay as they are.
fn quota_of_one_processor() {
    require_more_than_one_worker();
    // SAFETY: these take no pointers.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let may_unshare = Command::new("unshare").args(["--map-root-user", "--mount", "true"]).status();
    require(may_unshare.is_ok_and(|status| status.success()), "user namespaces");
    in_child(|| {
        // SAFETY: the child has one thread, and the strings end in zero. No mount leaves a new user's namespace.
        unsafe {
            succeeds(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS));
            let maps =
                [("setgroups", "deny".into()), ("uid_map", format!("0 {user} 1")), ("gid_map", format!("0 {group} 1"))];
            maps.into_iter().for_each(|(file, text)| fs::write(Path::new("/proc/self").join(file), text).unwrap());
            succeeds(libc::mount(c"none".as_ptr(), c"/sys/fs/cgroup".as_ptr(), c"tmpfs".as_ptr(), 0, ptr::null()));
        }
        for line in read("/proc/self/cgroup").lines() {
            let (controllers, path) = line.split_once(':').and_then(|(_, rest)| rest.split_once(':')).unwrap();
            let (root, files) = match controllers {
                "" => ("", [("cgroup.controllers", "cpu"), ("cpu.max", "100000 100000")]),
                _ if controllers.split(',').any(|name| name == "cpu") => {
                    ("/cpu", [("cpu.cfs_quota_us", "100000"), ("cpu.cfs_period_us", "100000")])
                }
                _ => continue,
            };
            let folder = format!("/sys/fs/cgroup{root}{path}");
            fs::create_dir_all(&folder).unwrap();
            files.into_iter().for_each(|(file, text)| fs::write(format!("{folder}/{file}"), text).unwrap());
        }
        assert_eq!(count_workers(1), 1);
    });
}

/// The deepest calls are in the compiler: general sampling code, and the one recursion, over a nested variable.
fn small_stacks() {
    let source = "layout(local_size_x = 4) in;
        layout(binding = 0) buffer Colours { vec4 colours[]; };
        layout(binding = 1) uniform sampler2D many[17];
        void main() {
            uint i = gl_LocalInvocationID.x;
            colours[i] = textureGrad(many[gl_WorkGroupID.x], colours[i].xy, colours[i].zw, colours[i].wz);
            barrier();
            colours[i] += subgroupAdd(textureGather(many[gl_WorkGroupID.x], pow(colours[i].xy, sin(colours[i].zw))));
        }";
    let (scene, gpu) = (Scene::new(), new_gpu());
    let spirv = glsl::compile(&gpu, source);
    if gpu.properties.device_type == vk::PhysicalDeviceType::CPU {
        process::set_default_stack(SMALL_STACK_BYTES);
    }
    let bytes = process::stack_use(|| {
        scene.play(None).unwrap().assert_right();
        let (image, sampler) =
            (gpu.image(image_info(vk::Format::R8G8B8A8_SRGB, [4, 4, 1])), gpu.sampler(Default::default()));
        let (view, colours) = (image.view(vk::ImageViewType::TYPE_2D), gpu.zeroed(64));
        gpu.compute(&spirv, &[colours.storage(), Binding::array(vec![view.combined(&sampler); 17])], &[], [1; 3]);
        if gpu.draws() {
            nested_output(&gpu, 64).unwrap();
        }
    });
    eprintln!("the deepest stack is {bytes} bytes");
    assert!(bytes <= SMALL_STACK_BYTES);
}
