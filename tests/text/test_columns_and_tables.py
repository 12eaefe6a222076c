"""Files with a token a row, and tables with a sentence a row."""

import pytest

import recurra
from recurra.errors import DataError, DataWarning, InputError
from recurra.limits import MAX_SENTENCE_TOKENS

pytestmark = pytest.mark.filterwarnings("error")

TWO = [(["to", "New", "York"], ["O", "B-LOC", "I-LOC"]), (["Lima"], ["B-LOC"])]


def tagged(examples):
    return [(example.tokens, example.tags) for example in examples]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("#\tO\n7\tO\n#rainday\tB-TOPIC\n", [(["#", "7", "#rainday"], ["O", "O", "B-TOPIC"])]),
        ("#rainday B-TOPIC\n# O\n", [(["#rainday", "#"], ["B-TOPIC", "O"])]),
        ("# SYM\none NUM\n", [(["#", "one"], ["SYM", "NUM"])]),
        (
            "-DOCSTART- O\nOslo B-LOC\n\n-DOCSTART- O\n\nLima B-LOC\n",
            [(["Oslo"], ["B-LOC"]), (["Lima"], ["B-LOC"])],
        ),
        ("San Remo\tB-LOC\n12\u00a0000\tB-NUM\n", [(["San Remo", "12\u00a0000"], ["B-LOC", "B-NUM"])]),
        ("听 O\n  O\n歌 O\n", [(["听", " ", "歌"], ["O", "O", "O"])]),
        ("a\tO\n\t\nb\tO", [(["a"], ["O"]), (["b"], ["O"])]),
        ("\ufeffOslo\tB-LOC\r\n", [(["Oslo"], ["B-LOC"])]),
        ("a I-LOC\nb B-LOC\nc I-LOC\n", [(["a", "b", "c"], ["B-LOC", "B-LOC", "I-LOC"])]),
        ("a\u2028b\tO\nc\x85\tO\n\x0c\tB-X\n", [(["a\u2028b", "c\x85", "\x0c"], ["O", "O", "B-X"])]),
        ("O\tO\nB-52\tB-PLANE\n", [(["O", "B-52"], ["O", "B-PLANE"])]),
        ("word\tO\ntag\tO\n", [(["word", "tag"], ["O", "O"])]),
        ("1\tO\n2\tB-N\n", [(["1", "2"], ["O", "B-N"])]),
        ('"\tO\nhi\tO\n"\tO\n"x"\tO\n', [(['"', "hi", '"', '"x"'], ["O"] * 4)]),
        ('token\ttag\n"\tO\nhi\tO\n"\tO\n', [(['"', "hi", '"'], ["O"] * 3)]),
        ('""""\tO\nhi\tO\n', [(['"', "hi"], ["O"] * 2)]),
        ('hi\tO\n","\tO\n"1,000"\tB-N\n', [(["hi", ",", "1,000"], ["O", "O", "B-N"])]),
        (',\tO\n"1,000"\tO\n', [([",", '"1,000"'], ["O", "O"])]),
        ("lemma,word,tag\nbe,is,O\ngo,went,O\n", [(["is", "went"], ["O", "O"])]),
        ("[\tO\n{\tO\n", [(["[", "{"], ["O", "O"])]),
        ("see O\n[a](b) O\n", [(["see", "[a](b)"], ["O", "O"])]),
        ("dogs NOUN\nbark VERB\n", [(["dogs", "bark"], ["NOUN", "VERB"])]),
        ("NOUN dogs\nVERB bark\n", [(["dogs", "bark"], ["NOUN", "VERB"])]),
        ("sent,token,tag\n1,null,O\n1,NA,B-LOC\n1,007,O\n", [(["null", "NA", "007"], ["O", "B-LOC", "O"])]),
        ('sent,token,tag\n1,",",O\n1,"""",O\n1, ,O\n', [([",", '"', " "], ["O"] * 3)]),
    ],
)
def test_awkward_rows(read, content, expected):
    assert tagged(read(content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "to O\nNew B-LOC\nYork E-LOC\n\nLima S-LOC\n",
        "to O\nNew B-LOC\nYork L-LOC\n\nLima U-LOC\n",
        "to O\nNew I-LOC\nYork I-LOC\n\n\n\nLima I-LOC",
        "O\tto\nB-LOC\tNew\nI-LOC\tYork\n\nB-LOC\tLima\n",
        "to O\r\r\nNew B-LOC\r\r\nYork I-LOC\r\r\n\r\r\nLima B-LOC\r\r\n",
        "to O\rNew B-LOC\rYork I-LOC\r\rLima B-LOC\r",
        "  to    O \nNew\t\tB-LOC\t\nYork I-LOC\n \nLima \tB-LOC\n",
        "-DOCSTART- -X- -X- O\n\nto T B-PP O\nNew N B-NP B-LOC\nYork N I-NP I-LOC\n\nLima N B-NP B-LOC\n",
        "1\tto\tO\tO\n2\tNew\tB-LOC\tO\n3\tYork\tI-LOC\tB-LOC\n\n1\tLima\tB-LOC\tO\n",
        "1\tto\tO\n2\tNew\tB-LOC\n3\tYork\tI-LOC\n1\tLima\tB-LOC\n",
        "7\tto\tO\n7\tNew\tB-LOC\n7\tYork\tI-LOC\n8\tLima\tB-LOC\n",
        "# id = 1\nto _ _ O\nNew _ _ B-LOC\nYork _ _ I-LOC\n\n# id = 2\nLima _ _ B-LOC\n",
        "Word Tag\nto O\nNew B-LOC\nYork I-LOC\n\nLima B-LOC\n",
        '"to"\t"O"\n"New"\t"B-LOC"\n"York"\t"I-LOC"\n\n"Lima"\t"B-LOC"\n',
        "to,O\nNew,B-LOC\nYork,I-LOC\n,\nLima,B-LOC\n",
        "Sentence #,Word,POS,Tag\nSentence: 1,to,TO,O\n,New,NNP,B-LOC\n"
        ",,,\n,York,NNP,I-LOC\nSentence: 2,Lima,NNP,B-LOC",
        "TAG; WORD; SENTENCE_ID;\nO; to; 1;\nB-LOC; New; 1;\n\nI-LOC; York; 1;\nB-LOC; Lima; 2;\n",
        ",sentence_id,words,labels\n0,0,to,O\n1,0,New,B-LOC\n2,0,York,I-LOC\n3,1,Lima,B-LOC\n",
        "doc,text,label\na,to,O\na,New,B-LOC\na,York,I-LOC\ndoc,text,label\nb,Lima,B-LOC\n",
        "id,token,tag\n1,to,O\n1,New,B-LOC\n,,\n1,York,I-LOC\n2,Lima,B-LOC\n",
        "id,token,tag\n1,to,O\n\n1,New,B-LOC\n\n1,York,I-LOC\n\n2,Lima,B-LOC\n",
        "sentence,token,tag\n,to,O\n,New,B-LOC\n,York,I-LOC\n,,\n,Lima,B-LOC\n",
        "O\t0\t2\tto\nB-LOC\t3\t6\tNew\nI-LOC\t7\t11\tYork\n\nB-LOC\t12\t16\tLima\n",
        "token,tag,id\nto,O,1\nNew,B-LOC,1\nYork,I-LOC,1\nLima,B-LOC,2\n",
        "0,0,to,O\n1,0,New,B-LOC\n2,0,York,I-LOC\n3,1,Lima,B-LOC\n",
        ",word,tag\n0,to,O\n1,New,B-LOC\n2,York,I-LOC\n3,,\n4,Lima,B-LOC\n",
        "file,sentence,word,tag\na,1,to,O\na,1,New,B-LOC\na,1,York,I-LOC\nb,1,Lima,B-LOC\n",
        "doc,word,tag\na,to,O\na,New,B-LOC\na,York,I-LOC\n\na,Lima,B-LOC\n",
        "doc7 to O\ndoc7 New B-LOC\ndoc7 York I-LOC\n\ndoc7 Lima B-LOC\n",
        "0 2 to O\n3 6 New B-LOC\n7 11 York I-LOC\n\n0 4 Lima B-LOC\n",
        "pos,word,tag,sent\nP,to,O,1\nN,New,B-LOC,1\nN,York,I-LOC,1\nN,Lima,B-LOC,2\n",
        "word,tag,ner\nto,TO,O\nNew,NNP,B-LOC\nYork,NNP,I-LOC\n,,\nLima,NNP,B-LOC\n",
        "text,tags\n\"['to', 'New', 'York']\",O B-LOC I-LOC\n['Lima'],B-LOC\n",
        "tokens,tags\n\"[np.str_('to'), np.str_('New'), np.str_('York')]\",O B-LOC I-LOC\nLima,B-LOC\n",
        "text,label\nto New York,\"{'entities': [(3, 11, 'LOC')]}\"\n"
        "Lima,\"{'entities': [(0, 4, 'LOC')]}\"\n",
        'id,text,label\n1,  to New York ,"[[5, 13, ""LOC""]]"\n2,Lima,"[[0, 4, ""LOC""]]"\n',
        "text,labels\nto New York,O B-LOC I-LOC\nLima,B-LOC\n",
        'sentence,word_labels\nto New York,"O,B-LOC,I-LOC"\nLima,B-LOC\n',
        "tokens,ner_tags\n['to' 'New' 'York'],['O' 'B-LOC' 'I-LOC']\n['Lima'],['B-LOC']\n",
        'text,label\nto New York,"[[3, 11, ""LOC""]]"\nLima,"[(0, 4, \'LOC\')]"\n',
        "text\tnote\tlabel\nto [New York](LOC)\t\t\n[Lima](LOC)\t\t\n",
    ],
)
def test_the_same_sentences_however_they_were_saved(read, content):
    assert tagged(read(content)) == TWO


@pytest.mark.parametrize("title", ["My corpus\n\n", "Export;2024;;\n;;;\n", "sep=;\n"])
def test_a_title_above_the_header_is_reported(read, title):
    with pytest.warns(DataWarning, match=r"data.csv:1: line above the header"):
        examples = read(
            title + "sent;word;tag\n1;to;O\n1;New;B-LOC\n1;York;I-LOC\n2;Lima;B-LOC\n", "data.csv"
        )
    assert tagged(examples) == TWO


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Satz;Wort;Art\n1;to;O\n1;New;B-LOC\n1;York;I-LOC\n2;Lima;B-LOC\n", TWO),
        ("0,1\nto,O\nNew,B-LOC\nYork,I-LOC\n\nLima,B-LOC\n", TWO),
        ("Word\tPart of speech\ndogs\tNOUN\n.\t.\n", [(["dogs", "."], ["NOUN", "."])]),
    ],
)
def test_a_header_of_unknown_names_is_not_learned(read, content, expected):
    with pytest.warns(DataWarning, match=":1: first row read as a header"):
        assert tagged(read(content)) == expected


def test_a_first_row_that_may_be_a_header_is_reported(read):
    rows = "hi you,greet\nbye now,leave\n" * 10
    assert len(read(rows, text_column=1, intent_column=2)) == 20
    with pytest.warns(DataWarning, match=":1: .*'goal' occurs nowhere else"):
        read("phrase,goal\n" + rows, text_column=1, intent_column=2)


@pytest.mark.parametrize("intents", [["E-mail", "greet", "E-mail"], ["O", "greet", "leave"]])
def test_intents_that_look_like_tags_stay_intents(read, intents):
    rows = zip(["mail", "hi you", "write it"], intents, strict=True)
    examples = read("text,label\n" + "".join(f"{text},{intent}\n" for text, intent in rows))
    assert [(e.intent, e.tags) for e in examples] == [(intent, None) for intent in intents]


def test_text_joins_tokens_without_spaces_in_chinese(read):
    (example,) = read("到 O\n台 B-LOC\n北 E-LOC\nOK O\n吗 O\n")
    assert example.text == "到台北 OK 吗"
    assert example.entities == [recurra.Entity(1, 3, "台北", "LOC")]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('text,intent\n"hi, you",greet\nbye,take leave\n', {}),
        ("Label\tUtterance\ngreet\thi, you\ntake leave\tbye\n", {}),
        ("hi, you\tgreet\nbye\ttake leave\n", {"text_column": 1, "intent_column": "2"}),
        (
            "Satz;Absicht\nhi, you;greet\nbye;take leave\n",
            {"text_column": "satz", "intent_column": "Absicht"},
        ),
    ],
)
def test_texts_with_intents_have_no_tags(read, content, options):
    examples = read(content, **options)
    assert [(e.text, e.intent, e.tags) for e in examples] == [
        ("hi, you", "greet", None),
        ("bye", "take leave", None),
    ]


def test_columns_can_be_chosen(read):
    content = "Satz,Wort,Art,Name\n1,in,APPR,O\n1,Ulm,NE,B-LOC\n"
    chosen = {"sentence_column": "Satz", "token_column": "Wort"}
    assert read(content, tag_column="Art", **chosen)[0].tags == ["APPR", "NE"]
    assert read(content, tag_column=4, **chosen)[0].tags == ["O", "B-LOC"]
    assert read("in APPR in\nUlm NE ulm\n", tag_column=2)[0].tags == ["APPR", "NE"]
    with pytest.raises(DataError, match="no column 'Typ'; the columns are Satz, Wort"):
        read(content, tag_column="Typ", **chosen)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb\nc O\n", r":2: expected 2 columns but found 1"),
        ("a O\nSan Remo B-LOC\nc O\n", r":2: expected 2 columns but found 3"),
        ("a O\nb B-LOC\nc B_LOC\n", r":3: the tag 'B_LOC' is neither O nor"),
        ("a 0\nb 0\nc 0\nd B-LOC\n", r":1: the tag '0'"),
        ("a 0\nb 1\n", r":1: .* --tag-names"),
        ("a\tO\n\tB-LOC\n", r":2: the tag 'B-LOC' has no token"),
        ("sent,token,tag\n1,a,O\n1,b,\n", r":3: the token 'b' has no tag"),
        ("sent,token,tag\n1,,,O\n", r":2: expected 3 columns but found 4"),
        ('sent,token,tag\n1,",O\n1,b,O\n', r":2: not valid CSV"),
        ('sent,token,tag\n1,",O\n1,",O\n', r":2: a token runs over several lines"),
        ("token,tag,tag\na,O,B-X\n", "two columns are called 'tag'"),
        ("in APPR in\nUlm NE ulm\n", "--tag-column"),
        ("play a song\tmusic\nwake me up\talarm\n", "the rows hold sentences"),
        ("我想去台北\tbook\n明天天气怎么样\tweather\n", "the rows hold sentences"),
        ("text,labels\nto Oslo,O B-LOC\nto Lima,O B-LOC\nto Rome,go\n", ":4: 2 tokens but 1 tags"),
        ("text,start,end,label\nto Oslo,3,7,LOC\n", ":2: a row for each span"),
        ("DATA = [\n  ('to Oslo', {'entities': [(3, 7, 'LOC')]}),\n]\n", ":1: this is Python"),
        ("1\tdogs" + "\t_" * 8, ":1: the tag '_' stands for none"),
        ("play a song\nwake me up now\n", r":2: expected 3 columns"),
        ("", "no labelled sentences"),
        ("token,tag\n", "no labelled sentences"),
        ("a O\nZ\xfcrich B-LOC\n".encode("cp1252"), r"data.txt:2: not utf-8 text.*--encoding"),
        ("a O\n".encode("utf-16-le"), ":1: .*zero bytes.*--encoding"),
        pytest.param("a O\n" * (MAX_SENTENCE_TOKENS + 1), ":1: .* past the limit", id="too long"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_read_is_refused_with_line_and_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tO\n\tO\n\tO\n", r":2: empty token left out \(2 times"),
        ("# made by me\na\tO\n", ":1: line starting with # left out"),
        ("a B-LOC\n\nb B-loc\n", ":3: the label 'loc' looks like 'LOC'"),
        ("a O\nb O\nc PER\n", "read as plain tags"),
        ("a O\nb B_LOC\nc I_LOC\n", "read as plain tags"),
        ("sent,word,tag\n1,a,O\n2,b,O\n1,c,O\n", ":4: sentence identifier that comes back"),
        ("text,intent\nto [Oslo](city),go\nto [Lima](city,go\n", ":3: brackets that make no whole mark"),
        ("play [artist : U2]\nwake me at [time: six]\n", ":2: brackets that make no whole mark"),
        ("text,intent\nhi,greet\nho,\n", ":3: sentence without any label left out"),
        pytest.param("a O\n" * 500, "whole file read as one sentence", id="no gaps"),
    ],
)
def test_what_is_left_out_or_doubtful_is_reported(read, content, message):
    with pytest.warns(DataWarning, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_read_when_named(read, encoding):
    assert read("Zürich B-LOC\n".encode(encoding), encoding=encoding)[0].tokens == ["Zürich"]


@pytest.mark.parametrize("option", ["encoding", "format", "split"])
def test_unknown_settings_are_refused(read, option):
    with pytest.raises(InputError, match="'hex'"):
        read("a O\n", **{option: "hex"})


def conllu(*rows):
    return "".join("\t".join([*row, *"_" * (10 - len(row))]) + "\n" for row in rows)


def test_conllu_has_words_but_neither_ranges_nor_empty_nodes(read):
    first = conllu(("1-2", "don't"), ("1", "do", "do", "AUX", "VB"), ("2", "n't", "not", "PART", "RB"))
    second = conllu(("1", "10 000", "_", "NUM", "CD"), ("1.1", "gone"), ("2", "_", "_", "SYM", "NFP"))
    content = f"# text = don't\n{first}\n{second}"
    examples = read(content)
    assert tagged(examples) == [(["do", "n't"], ["AUX", "PART"]), (["10 000", "_"], ["NUM", "SYM"])]
    assert (examples[0].text, examples[0].offsets, examples[0].entities) == ("don't", [(0, 2), (2, 5)], [])
    assert read(content, tag_column="xpos")[0].tags == ["VB", "RB"]
    with pytest.raises(DataError, match=":9: CoNLL-U has 10 fields"):
        read(content + "3\tcut\n")


def test_links_and_asides_are_no_marks(read):
    text = "see [this](https://example.org) [edit: soon]"
    (example,) = read(f"text,intent\n{text},show\n")
    assert (example.text, example.tags) == (text, None)
