# make             builds build/octavo and the C library, build/liboctavo.so
# make demo        quantizes a small model and prints float beside INT8; needs no GPU and no pip
# make test        builds everything, then runs the C++ and Python tests
# make test-ci     the same with PyTorch, timm, transformers and a Triton server; a skip that nobody expected fails
# make test-all    all of CI, and what is slow and rarely breaks: the tests that need Ray or Ultralytics, the CUDA
#                  back end for every GPU and as PTX alone, the sanitizers on every instruction set, and the
#                  CPU back end with oneDNN 3 and for Arm under QEMU
# make lint        checks format, includes, clang-tidy, ruff and mypy
# make gpu-check   checks every tactic on this machine's GPU against the reference, and prints times beside floors
# make gpu-bundle  packs the program, GPU tests and benchmarks for another machine; PROGRAMS chooses among them
# make ort-headers fetches ONNX Runtime's headers with micromamba, so that its provider is built; test-ci does too
#
# Each installs the Debian or Ubuntu packages that it lacks, and says which.

BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
PROGRAMS ?=
CUDA_TARGETS ?= all

VENV := .venv
NINJA := ninja -C $(BUILD) -j $(JOBS)
# Prints those of the build's outputs that match a pattern: some exist only where nvcc does.
outputs = $(NINJA) -t targets all | cut -d: -f1 | grep -Ex '$(1)' | sort -u
SOURCES := git ls-files --cached --others --exclude-standard

.PHONY: program configure everything demo test test-ci ort-headers test-all cuda-targets lint lint-sources lint-tidy gpu-check gpu-bundle clean
.NOTPARALLEL:

program: configure
	$(NINJA) octavo octavo_c $$($(call outputs,liboctavo_cuda\.so))

configure:
	@scripts/install_packages.sh build
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)

everything: override CMAKE_FLAGS += -DOCTAVO_PYTHON=$(abspath $(VENV))/bin/python
everything: $(VENV)/test.installed configure
	$(NINJA)

demo: configure
	@scripts/install_packages.sh demo
	$(NINJA) octavo
	python3 examples/fashion/demo.py --octavo $(BUILD)/octavo --folder $(BUILD)/demo

# Tests run side by side, and OpenMP's threads, on which training's convolutions run, would spin and hold each other up.
test: export OMP_WAIT_POLICY = passive
test: everything $(VENV)/test.installed
	@scripts/install_packages.sh browser
	PATH=$$(echo $(abspath $(VENV))/lib/python3*/site-packages/nvidia/cu13/bin):$$PATH \
	    ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error --progress --output-junit ctest.xml
	OCTAVO=$(abspath $(BUILD))/octavo $(VENV)/bin/pytest --junitxml $(BUILD)/pytest.xml

test-ci: $(VENV)/torch.installed $(VENV)/triton.installed ort-headers test
	$(VENV)/bin/python scripts/check_skips.py $(BUILD)/ctest.xml $(BUILD)/pytest.xml

ort-headers: $(VENV)/test.installed
	@integrations/onnxruntime/fetch_headers.sh $(VENV)/onnxruntime

# Importing Ultralytics would otherwise probe the network.
test-all: export YOLO_OFFLINE = true
test-all: $(VENV)/all.installed lint test-ci demo cuda-targets
	scripts/sanitize.sh --all
	scripts/sanitize.sh --threads
	scripts/test_onednn3.sh
	scripts/test_arm.sh

# The default targets leave the newer GPUs to their driver's compiler. A wheel has all of these.
cuda-targets:
	$(MAKE) configure BUILD=$(BUILD)-cuda CMAKE_FLAGS="$(CMAKE_FLAGS) -DOCTAVO_CUDA_ARCHITECTURES='$(CUDA_TARGETS)'"
	ninja -C $(BUILD)-cuda -j $(JOBS) octavo_cuda
	$(MAKE) configure BUILD=$(BUILD)-ptx CMAKE_FLAGS="$(CMAKE_FLAGS) -DOCTAVO_CUDA_PTX_ONLY=ON"
	ninja -C $(BUILD)-ptx -j $(JOBS) octavo_cuda

lint: lint-sources lint-tidy

lint-sources: $(VENV)/test.installed $(VENV)/lint.installed
	@scripts/install_packages.sh lint
	$(SOURCES) -z '*.h' '*.c' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror
	$(VENV)/bin/python scripts/check_includes.py
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(SOURCES) -z '*.py' ':!tests' | xargs -0 $(VENV)/bin/mypy

# The build comes first because it generates headers. The pattern leaves out CUDA and protobuf's output.
lint-tidy: everything
	@scripts/install_packages.sh lint
	run-clang-tidy-22 -p $(BUILD) -j $(JOBS) -quiet -config-file .clang-tidy \
	    -extra-arg=-Wno-error -extra-arg=-Wno-unknown-warning-option '\.(cpp|cxx)$$'

gpu-check: configure
	$(NINJA) liboctavo_cuda.so test_backends bench_gpu_layers bench_mma_peak
	scripts/check_gpu.sh $(BUILD)

gpu-bundle: configure
	@scripts/install_packages.sh bundle
	files="$(or $(PROGRAMS),$$($(call outputs,octavo|test_backends|bench_\w+))) liboctavo_cuda.so"; \
	    $(NINJA) $$files && scripts/bundle.sh $(BUILD) $$files

clean:
	rm -rf build-wheel $(BUILD) $(BUILD)-cuda $(BUILD)-ptx build-arm build-onednn3 build-sanitize build-threads $(VENV)

$(VENV)/triton.installed: scripts/requirements-triton.txt | $(VENV)/test.installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(VENV)/triton -r $<
	@touch $@

$(VENV)/%.installed: scripts/requirements-%.txt
	@scripts/install_packages.sh python
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@
