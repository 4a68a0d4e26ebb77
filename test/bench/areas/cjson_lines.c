/* What events-count is measured against: parses each line with cJSON, and prints how many did. */
#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
	char *line = NULL;
	size_t size = 0;
	long parsed = 0;

	if (!file)
		return 1;
	for (ssize_t len; (len = getline(&line, &size, file)) > 0;) {
		cJSON *document = cJSON_ParseWithLength(line, (size_t)len);

		parsed += document != NULL;
		cJSON_Delete(document);
	}
	printf("%ld\n", parsed);
	free(line);
	return fclose(file) != 0;
}
