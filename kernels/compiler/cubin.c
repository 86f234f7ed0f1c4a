#include "kernels/compiler/cubin.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MACHINE_CUDA 190
#define SYMBOL_IS_KERNEL 0x10
/* A kernel's attributes are in the section whose name is this prefix and the kernel's symbol. An
 * attribute is a format, a kind and two bytes. In the sized format, those count the bytes that
 * follow. */
#define ATTRIBUTES_PREFIX ".nv.info."
#define ATTRIBUTE_SIZED 4
#define ATTRIBUTE_PARAMETER 0x17
#define ATTRIBUTE_LARGE_PARAMETER 0x45
#define PARAMETER_SIZE_SHIFT 18

struct cubin {
    const uint8_t *image;
    size_t size;
    Elf64_Ehdr header;
};

bool cubin_has_magic(const uint8_t *image, size_t size)
{
    return size >= SELFMAG && memcmp(image, ELFMAG, SELFMAG) == 0;
}

static bool holds(const struct cubin *cubin, uint64_t offset, uint64_t size)
{
    return offset <= cubin->size && size <= cubin->size - offset;
}

/* Returns an empty section if the section does not exist, or has no bytes in the file. */
static Elf64_Shdr section_at(const struct cubin *cubin, uint64_t index)
{
    Elf64_Shdr section = {0};

    if (index < cubin->header.e_shnum)
        memcpy(&section, cubin->image + cubin->header.e_shoff + index * sizeof section,
               sizeof section);
    if (section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL)
        section.sh_offset = section.sh_size = 0;
    return section;
}

static const char *string_at(const struct cubin *cubin, uint64_t table, uint64_t offset)
{
    const Elf64_Shdr strings = section_at(cubin, table);
    const char *start = (const char *)cubin->image + strings.sh_offset;

    return offset < strings.sh_size && memchr(start + offset, '\0', strings.sh_size - offset)
               ? start + offset
               : "";
}

static enum status check(struct cubin *cubin, struct error *error)
{
    const Elf64_Ehdr *header = &cubin->header;
    bool whole = holds(cubin, 0, sizeof *header);

    if (whole)
        memcpy(&cubin->header, cubin->image, sizeof *header);
    if (whole && (header->e_machine != MACHINE_CUDA || header->e_ident[EI_CLASS] != ELFCLASS64))
        return failure(error, STATUS_BAD_KERNEL,
                       "the file is an ELF file but not a cubin: build it with nvcc -cubin");
    whole = whole && header->e_shentsize == sizeof(Elf64_Shdr) &&
            holds(cubin, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) &&
            holds(cubin, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    for (unsigned i = 0; whole && i < header->e_shnum; i++) {
        const Elf64_Shdr section = section_at(cubin, i);

        whole = holds(cubin, section.sh_offset, section.sh_size);
    }
    return whole ? STATUS_OK
                 : failure(error, STATUS_BAD_KERNEL, "the cubin is cut short or damaged");
}

/* Extracts the name from a C++ symbol, with its namespaces and without its types. */
static void plain_name(const char *symbol, char name[KERNEL_NAME_MAX + 1])
{
    const bool nested = strncmp(symbol, "_ZN", 3) == 0;
    const char *part = strncmp(symbol, "_Z", 2) == 0 ? symbol + 2 + nested : "";
    size_t length = 0;

    do {
        char *letters = NULL;

        part += *part == 'L';
        const size_t count = *part >= '1' && *part <= '9' ? strtoul(part, &letters, 10) : 0;
        if (count == 0 || count > KERNEL_NAME_MAX || strnlen(letters, count) < count ||
            length + 2 + count > KERNEL_NAME_MAX)
            break;
        length += (size_t)snprintf(name + length, KERNEL_NAME_MAX + 1 - length, "%s%.*s",
                                   length ? "::" : "", (int)count, letters);
        part = letters + count;
    } while (nested);
    if (length == 0)
        (void)snprintf(name, KERNEL_NAME_MAX + 1, "%s", symbol);
}

static bool answers_to(const char *symbol, const char *name, const char *wanted)
{
    const char *colon = strrchr(name, ':');

    return !*wanted || strcmp(wanted, symbol) == 0 || strcmp(wanted, name) == 0 ||
           (colon && strcmp(wanted, colon + 1) == 0);
}

struct search {
    const char *wanted;
    const char *found;
    unsigned matches;
    char all[160];
    char matching[160];
};

static void append(char *list, size_t size, const char *name)
{
    const size_t length = strlen(list);

    (void)snprintf(list + length, size - length, "%s%s", length ? ", " : "", name);
}

static void search_table(const struct cubin *cubin, const Elf64_Shdr *table, struct search *search)
{
    for (uint64_t i = 0; i < table->sh_size / sizeof(Elf64_Sym); i++) {
        char name[KERNEL_NAME_MAX + 1];
        Elf64_Sym entry;

        memcpy(&entry, cubin->image + table->sh_offset + i * sizeof entry, sizeof entry);
        if (ELF64_ST_TYPE(entry.st_info) != STT_FUNC || !(entry.st_other & SYMBOL_IS_KERNEL))
            continue;
        const char *symbol = string_at(cubin, table->sh_link, entry.st_name);
        plain_name(symbol, name);
        append(search->all, sizeof search->all, name);
        if (answers_to(symbol, name, search->wanted)) {
            append(search->matching, sizeof search->matching, symbol);
            search->found = symbol;
            search->matches++;
        }
    }
}

static enum status choose(const struct cubin *cubin, const char *wanted, const char **symbol,
                          struct error *error)
{
    struct search search = {.wanted = wanted, .found = ""};

    for (unsigned i = 0; i < cubin->header.e_shnum && !*search.all; i++) {
        const Elf64_Shdr section = section_at(cubin, i);

        if (section.sh_type == SHT_SYMTAB)
            search_table(cubin, &section, &search);
    }
    *symbol = search.found;
    if (!*search.all)
        return failure(error, STATUS_BAD_KERNEL,
                       "the code has no __global__ function; name a template as in f<float>");
    if (search.matches == 0)
        return failure(error, STATUS_BAD_KERNEL, "there is no kernel \"%.48s\"; the code has %s",
                       wanted, search.all);
    if (search.matches > 1)
        return failure(error, STATUS_BAD_KERNEL, "name one of the %u kernels: %s", search.matches,
                       *wanted ? search.matching : search.all);
    if (strlen(search.found) >= SYMBOL_BYTES)
        return failure(error, STATUS_LIMIT, "the kernel's symbol is longer than %u bytes",
                       SYMBOL_BYTES - 1);
    return STATUS_OK;
}

/* Returns false if the parameter is past the limits. */
static bool add_parameter(struct signature *signature, const uint8_t *attribute)
{
    struct {
        uint32_t unused;
        uint16_t index;
        uint16_t offset;
        uint32_t size;
    } parameter;

    memcpy(&parameter, attribute, sizeof parameter);
    const uint32_t size = parameter.size >> PARAMETER_SIZE_SHIFT;
    if (parameter.index >= KERNEL_ARGUMENTS_MAX || parameter.offset + size > PARAMETER_BYTES_MAX)
        return false;
    signature->sizes[parameter.index] = (uint16_t)size;
    signature->offsets[parameter.index] = parameter.offset;
    signature->count = (uint32_t)max_u64(signature->count, parameter.index + 1U);
    signature->bytes = (uint32_t)max_u64(signature->bytes, parameter.offset + size);
    return true;
}

static enum status read_parameters(const uint8_t *attributes, uint64_t size,
                                   struct signature *signature, struct error *error)
{
    for (uint64_t at = 0, length = 0; at + 4 <= size; at += 4 + length) {
        const uint8_t kind = attributes[at + 1];

        length =
            attributes[at] == ATTRIBUTE_SIZED ? attributes[at + 2] + 256U * attributes[at + 3] : 0;
        if (length > size - at - 4 || (kind == ATTRIBUTE_PARAMETER && length < 12))
            return failure(error, STATUS_BAD_KERNEL, "the cubin's list of parameters is damaged");
        if (kind == ATTRIBUTE_LARGE_PARAMETER ||
            (kind == ATTRIBUTE_PARAMETER && !add_parameter(signature, attributes + at + 4)))
            return failure(error, STATUS_LIMIT,
                           "%.64s has more than %u parameters, or more than %u bytes of them",
                           signature->name, KERNEL_ARGUMENTS_MAX, PARAMETER_BYTES_MAX);
    }
    return STATUS_OK;
}

enum status cubin_find_kernel(const uint8_t *image, size_t size, const char *wanted,
                              struct signature *signature, char symbol[SYMBOL_BYTES],
                              struct error *error)
{
    const size_t prefix = strlen(ATTRIBUTES_PREFIX);
    struct cubin cubin = {.image = image, .size = size};
    const char *found = "";

    if (check(&cubin, error) || choose(&cubin, wanted, &found, error))
        return error_status(error);
    *signature = (struct signature){0};
    memcpy(symbol, found, strlen(found) + 1);
    plain_name(found, signature->name);
    for (unsigned i = 0; i < cubin.header.e_shnum; i++) {
        const Elf64_Shdr section = section_at(&cubin, i);
        const char *name = string_at(&cubin, cubin.header.e_shstrndx, section.sh_name);

        if (strncmp(name, ATTRIBUTES_PREFIX, prefix) == 0 && strcmp(name + prefix, found) == 0)
            return read_parameters(image + section.sh_offset, section.sh_size, signature, error);
    }
    return failure(error, STATUS_BAD_KERNEL, "the cubin does not list the parameters of %.64s",
                   signature->name);
}
